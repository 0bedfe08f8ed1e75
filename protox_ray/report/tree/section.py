"""A tree, and the refined one if there is one."""

import re
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from protox_ray.report.common.scores import Scoreboard
from protox_ray.report.common.wording import count, numbered_rules, one_in, returns, rough, share
from protox_ray.report.results import TREE_DATA
from protox_ray.report.section import Section
from protox_ray.report.tree.boards import tree_boards
from protox_ray.report.tree.verdict import refined_sentence, tree_sentence, tree_verdict
from protox_ray.report.tree.weak_leaves import weak_leaves
from protox_ray.requirements.failure import Failure
from protox_ray.trees.measure.records import (
    PlayedTree,
    Stress,
    Tail,
    TreeFigures,
    TreeResult,
    tree_result,
)
from protox_ray.trees.model.named import NamedTree

ACTIONS_SHOWN = 6

_FILES = {"tree": "tree.json", "refined": "refined/tree.json"}
_UNNAMED = re.compile(r"(?<![\w.])(x\[|column )\d")


class TreeSection(Section):
    title = "Decision tree"
    about = "explains {agent} by a decision tree, and says how far to trust that"
    assets = ("style.css", "diagram.js", "gains.js", "replay.js")

    @cached_property
    def trees(self) -> dict[str, NamedTree]:
        return {
            name: NamedTree.loads(self.stored.read(file), self.stored.path(file))
            for name, file in _FILES.items()
            if name in self.result
        }

    @cached_property
    def figures(self) -> TreeResult:
        return tree_result(self.result)

    @property
    def discrete(self) -> bool:
        return self.trees["tree"].actions.discrete

    def headline(self) -> str:
        return tree_sentence(self.figures, self.discrete)

    def cautions(self) -> list[str]:
        named = self.trees["tree"]
        leaves = weak_leaves(named, self.stored.drawn(TREE_DATA)["disagreement"]["tree"])
        used = [feature.name for feature in named.used_features]
        cautions = tree_verdict(self.figures, self.discrete, leaves, used).cautions
        return [*cautions, *self._under_min_fidelity()]

    def _under_min_fidelity(self) -> Iterator[str]:
        least = (self.result["settings"].get("tree") or {}).get("min_fidelity")
        if least and (refined := self.figures.refined) and refined.fidelity < least:
            yield (
                f"The refined tree's fidelity is {refined.fidelity:.3f}, which is under "
                f"min_fidelity={least:g}. It was {self.figures.tree.fidelity:.3f} before "
                "refinement. A larger tree may have more."
            )

    def summary(self) -> Iterator[str]:
        yield from _summary("Tree", self.figures.tree)
        if refined := self.figures.refined:
            size, *details = _summary("Refined tree (a replacement, not an explanation)", refined)
            yield from (size, f"  {refined_sentence(self.figures, self.discrete)}", *details)

    def boards(self) -> list[Scoreboard]:
        return tree_boards(self.figures, self.discrete)

    def view(self) -> Any:
        from protox_ray.report.tree.view import trees_view

        return trees_view(self.figures, self.stored, self.trees)


def _summary(title: str, tree: TreeFigures) -> Iterator[str]:
    size = f"{count(tree.leaves, 'leaf', 'leaves')}, {count(tree.parameters, 'parameter')}"
    yield f"{title}: depth {tree.depth}, {size}"
    if isinstance(tree, PlayedTree):
        yield f"  return {returns(tree)} over {count(tree.episodes, 'episode')}"
        if tree.tail:
            yield f"  {_tail(tree.tail, tree.stress)}"
        if tree.tail and tree.tail.fail:
            yield f"  a failure is {Failure((tree.tail.fail,), tree.tail.fail_from).meaning}"
    taken = sorted((row.fidelity, row.action) for row in tree.by_action if row.fidelity is not None)
    if len(taken) > 1:
        write = rough if tree.by_action[0].share is None else share
        listed = ", ".join(f"{action!r} {write(value)}" for value, action in taken[:ACTIONS_SHOWN])
        yield f"  fidelity by action, lowest first: {listed}" + ", …" * (len(taken) > ACTIONS_SHOWN)
    yield from (f"  {rule}" for rule in numbered_rules(tree.rules, tree.leaf_lines))
    if any(map(_UNNAMED.search, tree.rules)):
        yield "  To have names in these rules, give --feature-names and --action-names."


def _tail(tail: Tail, stress: Stress | None) -> str:
    worst, widest = tail.worst[0], stress or tail
    tried = count(stress.starts, "start") if stress else count(tail.episodes, "episode")
    return (
        f"worst return {rough(worst.tree_return)} (seed {worst.seed}; the agent "
        f"{rough(worst.agent_return)}); {count(widest.failures, 'failure')} in {tried}, "
        f"a true rate of at most {one_in(widest.failure_rate_upper95)}"
    )
