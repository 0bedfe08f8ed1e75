"""The shield for discrete actions, where the alternatives are the other choices."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import product
from math import prod

import numpy as np

from protox_ray.agents.policy import Decision
from protox_ray.envs.actions import DiscreteActions
from protox_ray.trees.enforce.guards import Borders, Breach, GuardBuilder, Node, TooInvolvedError
from protox_ray.trees.enforce.shield import Shield
from protox_ray.trees.model.leaves import ChoiceLeaves, Leaves, RankedLeaves
from protox_ray.trees.proof.cases import Output
from protox_ray.trees.proof.linear import constant
from protox_ray.trees.proof.prove import action_parts

MAX_COMBINATIONS = 4096

# A value for each of the action's parts that some rule reads.
Combination = tuple[int, ...]
# For each part of the action, the values that a leaf may take, best first. Without masks, one.
Rankings = tuple[tuple[int, ...], ...]


@dataclass
class ChoiceShield(Shield):
    """Knows where each combination of values is `forbidden`.

    Attributes:
        liking: How often the agent took each where a rule narrowed its choice.
    """

    actions: DiscreteActions
    borders: Borders
    liking: Counter[Combination] = field(default_factory=Counter)

    def __post_init__(self) -> None:
        self.parts = sorted({part for rule in self.rules for part in action_parts(rule)})
        values = [self.actions.parts[part].values for part in self.parts]
        if prod(map(len, values)) > MAX_COMBINATIONS:
            raise TooInvolvedError
        self.forbidden = {each: self._breaches_of(each) for each in product(*values)}
        self._combinations = np.array([*self.forbidden], int)
        self._splits = [
            (index, [(self.borders.split_of(test), test.strict) for test in breach.tests])
            for index, breaches in enumerate(self.forbidden.values())
            for breach in breaches
        ]
        self._replacements: dict[Combination, list[Combination]] = {}
        self._guards: dict[tuple[type, Rankings], Node] = {}

    def _breaches_of(self, combination: Combination) -> list[Breach]:
        outputs = (Output(constant(value)) for value in combination)
        return self.borders.breaches(dict(zip(self.parts, outputs, strict=True)))

    def guard(self, kind: Leaves, row: np.ndarray) -> Node:
        ranked = kind.rankings(row) if isinstance(kind, RankedLeaves) else row[:, None].tolist()
        key = type(kind), tuple(tuple(map(int, order)) for order in ranked)
        if key not in self._guards:
            self._guards[key] = _ChoiceGuardBuilder(self.borders, self, kind).guard(key[1])
        return self._guards[key]

    def hardest_leaf(self) -> tuple[Leaves, np.ndarray]:
        row = np.array([part.values[0] for part in self.actions.parts], float)
        row[self.parts] = max(self.forbidden, key=lambda each: len(self.forbidden[each]))
        return ChoiceLeaves(self.actions), row

    def replacements(self, combination: Combination) -> list[Combination]:
        """Those that change the fewest parts first, and of those what the agent likes."""

        def cost(other: Combination) -> tuple[int, int, int]:
            gaps = [abs(a - b) for a, b in zip(other, combination, strict=True) if a != b]
            return len(gaps), -self.liking[other], sum(gaps)

        if combination not in self._replacements:
            self._replacements[combination] = sorted(self.forbidden, key=cost)
        return self._replacements[combination]

    def prefer(self, states: np.ndarray, masks: np.ndarray | None, wanted: Decision) -> None:
        taken = self._read_parts(self.corrected(states, masks, wanted).actions)
        # Without scores, a correction is only the shield's own guess, and says nothing.
        meant = (taken == self._read_parts(wanted.actions)).all(axis=1) | (
            wanted.scores is not None
        )
        narrowed = ~self._allowed(states).all(axis=1)
        self.liking = Counter(map(tuple, taken[meant & narrowed].tolist()))
        self._replacements, self._guards = {}, {}

    def corrected(self, states: np.ndarray, masks: np.ndarray | None, wanted: Decision) -> Decision:
        allowed, taken = self._allowed(states), self._read_parts(wanted.actions)
        if allowed.all():
            return wanted
        is_taken = (taken[:, None] == self._combinations).all(axis=2)
        actions, scores = wanted.actions.reshape(len(states), -1).copy(), wanted.scores
        for row in np.flatnonzero((is_taken & ~allowed).any(axis=1)).tolist():
            merits = dict(
                zip(self.forbidden, self._merits(row, allowed, masks, scores), strict=True)
            )
            actions[row, self.parts] = max(self.replacements(tuple(taken[row])), key=merits.get)  # type: ignore[arg-type]
        scores = None if scores is None else np.where(allowed, scores, -np.inf)
        return Decision(actions.reshape(wanted.actions.shape), scores)

    def taught(self, states: np.ndarray, masks: np.ndarray | None, wanted: Decision) -> Decision:
        if wanted.scores is None:
            return wanted
        best = self.corrected(states, masks, wanted)
        by_guard = self.corrected(states, masks, Decision(wanted.actions)).actions
        return best._replace(
            actions=np.where(by_guard == best.actions, wanted.actions, best.actions)
        )

    def _merits(
        self, row: int, allowed: np.ndarray, masks: np.ndarray | None, scores: np.ndarray | None
    ) -> Iterator[tuple[bool, bool, float]]:
        """A rule outranks the mask, and the mask the agent's scores."""
        offered = np.ones(len(self.forbidden), bool)
        if masks is not None:
            by_part = list(self.actions.by_part(masks[row]))
            for values, part in zip(self._combinations.T, self.parts, strict=True):
                choice, flags = by_part[part]
                offered &= flags[choice.index(values)]
        liked = np.zeros(len(offered)) if scores is None else scores[row]
        return zip(allowed[row].tolist(), offered.tolist(), liked.tolist(), strict=True)

    def _allowed(self, states: np.ndarray) -> np.ndarray:
        """Which combinations keep the rules in each state, (states, combinations)."""
        allowed = np.ones((len(states), len(self.forbidden)), bool)
        for index, splits in self._splits:
            outside = [split.holds(states) != strict for split, strict in splits]
            allowed[:, index] &= np.logical_or.reduce(outside)
        return allowed

    def _read_parts(self, actions: np.ndarray) -> np.ndarray:
        return actions.reshape(len(actions), -1)[:, self.parts]


@dataclass(frozen=True)
class _ChoiceGuardBuilder(GuardBuilder[Rankings]):
    shield: ChoiceShield
    kind: Leaves

    def breaches(self, option: Rankings) -> Iterator[Breach]:
        for combination in self._combinations(option):
            yield from self.shield.forbidden[combination]

    def alternatives(
        self, option: Rankings, breach: Breach, values: np.ndarray
    ) -> Iterator[Rankings]:
        """A ranking loses a value at fault. Only when none can is another value brought in."""
        shield = self.shield
        guilty = next(c for c in self._combinations(option) if breach in shield.forbidden[c])
        at_fault = dict(zip(shield.parts, guilty, strict=True))
        spare = [part for part in action_parts(shield.rules[breach.rule]) if len(option[part]) > 1]
        for part in sorted(spare, key=lambda part: -option[part].index(at_fault[part])):
            rest = tuple(value for value in option[part] if value != at_fault[part])
            yield (*option[:part], rest, *option[part + 1 :])
        for other in shield.replacements(guilty):
            changed = {part: (value,) for part, value in zip(shield.parts, other, strict=True)}
            yield tuple(changed.get(part, order) for part, order in enumerate(option))

    def row_of(self, option: Rankings) -> np.ndarray:
        if isinstance(self.kind, RankedLeaves):
            return self.kind.row_of(option)
        return np.ravel(option).astype(float)

    def _combinations(self, option: Rankings) -> Iterator[Combination]:
        return product(*(option[part] for part in self.shield.parts))
