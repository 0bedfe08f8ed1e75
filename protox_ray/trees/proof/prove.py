"""That a tree keeps a rule in every state of the space, or a state in which it doesn't.

A leaf's states are a polytope, and its action is constant or linear there. So the rule is kept if,
for each leaf and each way of breaking the rule, the two sets of inequalities have no common point.
That is decided in exact arithmetic, on the very floats that the tree and the rule hold.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from protox_ray.envs.observations.categories import categories_of
from protox_ray.envs.observations.nearest import inputs_in, nearest_in, with_nearest
from protox_ray.requirements import Names, Rule, Steps
from protox_ray.requirements.formulas import Comparison, tests_in
from protox_ray.trees.model.digits import number, roundings
from protox_ray.trees.model.leaves import RankedLeaves
from protox_ray.trees.model.tree import Tree
from protox_ray.trees.proof.cases import Cases, is_linear
from protox_ray.trees.proof.leaves import behaviours, leaf_regions
from protox_ray.trees.proof.linear import Inequality, variable
from protox_ray.trees.proof.lists import with_rows
from protox_ray.trees.proof.search import StateSearch
from protox_ray.trees.proof.space import Region, StateSpace

# `abs`, `or` and clipping multiply a rule's cases. Past this many in a leaf, it is left unproved.
MAX_CASES = 2000
FEATURES_SHOWN = 6

_TOUCHING = (
    "The proof of `{}` is in exact arithmetic, and has no room to spare. Where a sum lands within "
    "rounding of its threshold, a computer may take the other branch."
)


@dataclass(frozen=True)
class Proof:
    """What came of trying to prove a rule.

    Attributes:
        sentence: What is proved, where the rule is broken, or why neither can be said.
        counterexample: A flat state in which the tree breaks the rule, by taking `action`.
        read_as: What the tree read in place of that state, if it takes an error to break the rule.
        mask: The actions that were allowed there, for a tree that keeps to a mask.
    """

    status: Literal["proved", "refuted", "unproved"]
    sentence: str
    counterexample: list[float] | None = None
    action: int | list[int] | list[float] | None = None
    read_as: list[float] | None = None
    mask: list[bool] | None = None
    cautions: tuple[str, ...] = ()


def prove(tree: Tree, rule: Rule, names: Names, errors: Mapping[str, float] | None = None) -> Proof:
    """Prove or refute a rule that was read with `names`, whose features are the tree's.

    Args:
        errors: How far off the tree may read each of these features. The rule is on true values.
    """
    errors = {name: size for name, size in (errors or {}).items() if size}
    space = StateSpace.of(names, errors)
    if reason := why_unprovable(rule, names):
        return Proof("unproved", f"It can't be proved, since {reason}.")
    proof = _Prover(tree, rule, names, space).proof()
    if proof.status == "proved":
        off = " and ".join(f"{name} up to {number(size)} off" for name, size in errors.items())
        covered = ", under any mask" * isinstance(tree.kind, RankedLeaves)
        covered += f", even if the tree reads {off}" * bool(off)
        return replace(proof, sentence=f"{proof.sentence}{covered}.")
    if errors and (plain := prove(tree, rule, names)).status == "refuted":
        return plain  # a counterexample that needs no error says more
    return proof


def why_unprovable(rule: Rule, names: Names) -> str | None:
    """A proof is about one step, knows nothing of the environment, and needs linear sums."""
    others = [r for r in rule.condition.readings if r.source not in ("states", "actions")]
    if rule.kind not in ("never", "always") or "total" in rule.condition.sources:
        return "it is about whole episodes, and a proof is about one step"
    if others and others[0].source == "observations":
        return f"{others[0].name} isn't in the view that the tree reads"
    if others:
        return f"{others[0].name} is neither a feature nor an action"
    if names.rounded_actions and "actions" in rule.condition.sources:
        return "the tree's actions are rounded to whole numbers before they are taken"
    tests = (test for test in tests_in(rule.condition.formula) if isinstance(test, Comparison))
    if not all(is_linear(test.left) and is_linear(test.right) for test in tests):
        return "it has a product or a quotient of two values that vary"
    return None


def action_parts(rule: Rule) -> list[int]:
    """The positions of the action's parts that a rule reads."""
    return _positions(rule, "actions")


def feature_columns(rule: Rule) -> list[int]:
    return _positions(rule, "states")


def _positions(rule: Rule, source: str) -> list[int]:
    keys = (reading.key for reading in rule.condition.readings if reading.source == source)
    return sorted({key for key in keys if isinstance(key, int)})


def in_words(names: Names, state: np.ndarray, columns: list[int]) -> str:
    """Some features of a state, as `soc = 0.05, day = Sat`."""
    categories, said = categories_of(names.features), []
    for column in columns:
        if (category := categories.get(column)) and None not in category.labels:
            said += [f"{category.name} = {v}" for c, v in category.labels.items() if state[c]]
        else:
            value = np.float32(state[column]) if column in names.float32 else state[column]
            said.append(f"{names.features[column].name} = {number(float(str(value)))}")
    return ", ".join(dict.fromkeys(said))


@dataclass(frozen=True)
class _Prover:
    tree: Tree
    rule: Rule
    names: Names
    space: StateSpace

    def proof(self) -> Proof:
        search = StateSearch(self.space)
        for leaf, region in leaf_regions(self.tree, self.space):
            for count, (case, mask) in enumerate(self._breaches(leaf, region)):
                if count == MAX_CASES:
                    return Proof("unproved", "It has too many cases to prove. Split it up.")
                values = search.state_in(case, partial(self._breaks, mask=mask))
                if values is not None:
                    return self._refutation(self._readable(values, mask), mask)
        if search.unsettled and nearest_in(self.names.features):
            return Proof(
                "unproved",
                "It can't be proved: some values of the list's features break it, although no rows "
                "were found that give those. State the rule in the features that the tree reads.",
            )
        if search.unsettled:
            return Proof(
                "unproved",
                "It can't be proved: it may fail on a border between the tree's and the rule's "
                "thresholds, although no state was found there. Leave a little room between them.",
            )
        proved = "It is proved for one step from every state within the space's bounds"
        return Proof("proved", proved, cautions=(_TOUCHING.format(self.rule),) * search.touching)

    def _breaches(self, leaf: int, region: Region) -> Iterator[tuple[Region, np.ndarray | None]]:
        """Each way in which a leaf might break the rule, with the mask that it takes."""
        kind, shown = self.tree.kind, self._mask_columns
        for action, flags in behaviours(kind, self.tree.values[leaf], action_parts(self.rule)):
            mask = None
            if isinstance(kind, RankedLeaves):
                mask = np.array([flags.get(flag, True) for flag in range(kind.width)])
            in_state = (
                Inequality.of(variable(shown[flag]), ">" if on else "<=")
                for flag, on in (flags.items() if shown else ())
            )
            if (masked := self.space.narrowed(region, in_state)) is not None:
                cases = Cases(self.space, action).of(self.rule.event.formula, masked)
                yield from ((case, mask) for case in cases)

    @property
    def _mask_columns(self) -> list[int]:
        return self.tree.kind.mask_columns(self.names.features)

    def _step(self, values: np.ndarray, mask: np.ndarray | None) -> tuple[np.ndarray, ...]:
        """The true state, what the tree reads, and what it does, each as a batch of one."""
        true, read = values[None, self.space.true], values[None, : len(self.space.true)]
        if nearest := nearest_in(self.names.features):  # the search lets these vary freely
            given = dict(enumerate(with_rows(true[0], nearest)))
            real = with_nearest(self.space.completed(given)[None, : len(given)], nearest)
            true, read = real, real + (read - true)
        mask = self._mask(values, mask)
        return true, read, self.tree.act(read, None if mask is None else mask[None])

    def _mask(self, values: np.ndarray, mask: np.ndarray | None) -> np.ndarray | None:
        return values[shown] != 0 if (shown := self._mask_columns) else mask

    def _breaks(self, values: np.ndarray, mask: np.ndarray | None) -> bool:
        """By the tree's own floats and the rule's own judge, as in play."""
        true, _, action = self._step(values, mask)
        steps = Steps(np.zeros(1, int), true, actions=action)
        return bool(self.rule.event.met(steps, if_nan=False)[0])

    def _readable(self, values: np.ndarray, mask: np.ndarray | None) -> np.ndarray:
        """With as few digits as still break the rule, and a mask that allows what it can."""
        trials = [(column, [1.0]) for column in self._mask_columns]
        trials += [(v, [*roundings(values[v])]) for v in np.flatnonzero(values % 1).tolist()]
        for each, options in trials:
            for option in options:
                rough = self.space.completed(dict(enumerate(values.tolist())) | {each: option})
                if self.space.contains(rough) and self._breaks(rough, mask):
                    values = rough
                    break
        return values

    def _read_on_the_way(self, state: np.ndarray) -> list[int]:
        """The first few features of the splits that a state passes."""
        tree, node, columns = self.tree, 0, list[int]()
        while not tree.is_leaf(node):
            columns += np.flatnonzero(tree.weights[node]).tolist()
            node = tree.children[node, int(tree.margins(node, state[None])[0] > 0)]
        return list(dict.fromkeys(columns))[:FEATURES_SHOWN]

    def _refutation(self, values: np.ndarray, mask: np.ndarray | None) -> Proof:
        (true,), (read,), (action,) = self._step(values, mask)
        mask, actions = self._mask(values, mask), self.tree.kind.actions
        named = list(dict.fromkeys([*feature_columns(self.rule), *self._read_on_the_way(read)]))
        place = f"a state with {in_words(self.names, true, named)}" if named else "some state"
        if misread := np.flatnonzero(read != true).tolist():
            place += f", read as {in_words(self.names, read, misread)}"
        if mask is not None and not mask.all():
            assert isinstance(self.tree.kind, RankedLeaves)
            refused = np.array(self.tree.kind.actions.choice_names)[~mask]
            place += f", under a mask that rules out {', '.join(refused)}"
        return Proof(
            "refuted",
            f"The tree breaks it in {place}: its action is {actions.describe(action.tolist())}.",
            counterexample=true[: len(inputs_in(self.names.features))].tolist(),
            action=action.tolist(),
            read_as=read.tolist() if misread else None,
            mask=None if mask is None else mask.tolist(),
        )
