"""What the page shows of a tree's folder."""

from dataclasses import dataclass

import numpy as np

from protox_ray.report import tree_charts
from protox_ray.report.charts import Chart
from protox_ray.report.results import TREE_DATA
from protox_ray.report.scores import Figures, Scoreboard, tree_boards
from protox_ray.report.stored import Stored
from protox_ray.report.sweeps import Sweep, sweeps
from protox_ray.report.tree_cautions import WeakLeaf
from protox_ray.report.tree_diagram import Diagram, diagram
from protox_ray.report.tree_replay import TreeReplay, tree_replay
from protox_ray.report.verdict import Headline, refined_sentence, tree_verdict
from protox_ray.report.weak_leaves import weak_leaves
from protox_ray.trees.named import NamedTree

# Rules or code longer than this are left in their file, which keeps the page small.
MAX_LISTING = 500_000


@dataclass(frozen=True)
class TreeView:
    """The tree, or the refined one. A listing that is too long is None."""

    name: str
    figures: Figures
    diagram: Diagram
    replay: TreeReplay
    surfaces: list[Chart]
    weak_leaves: list[WeakLeaf]
    rules: str | None
    policy_file: str
    policy: str | None


@dataclass(frozen=True)
class TreeSection:
    """`held` are the features that the surfaces keep fixed, with their values."""

    verdict: Headline
    boards: list[Scoreboard]
    discrete: bool
    dimensions: int
    agent_parameters: int | None
    tree: TreeView
    refined: TreeView | None
    refined_sentence: str | None
    failure_mark: float | None
    held: dict[str, float]
    search: list[Chart]
    sweeps: list[Sweep]


def tree_section(stored: Stored) -> TreeSection:
    result, drawn = stored.result, stored.drawn(TREE_DATA)
    trees = {
        name: NamedTree.loads(stored.read(file), str(stored.folder / file))
        for name, file in (("tree", "tree.json"), ("refined", "refined/tree.json"))
        if name in result
    }
    surfaces, actions = drawn.get("surfaces"), trees["tree"].actions
    span = _action_span(list(trees.values()), surfaces)
    agent = surfaces and tree_charts.surface(surfaces, "agent", actions, span)
    views = {name: _view(stored, drawn, name, named, span, agent) for name, named in trees.items()}
    used = [feature.name for feature in trees["tree"].used_features]
    return TreeSection(
        verdict=tree_verdict(result, actions.discrete, views["tree"].weak_leaves, used),
        boards=tree_boards(result, actions.discrete),
        discrete=actions.discrete,
        dimensions=int(np.prod(actions.shape)),
        agent_parameters=result.get("agent", {}).get("parameters"),
        tree=views["tree"],
        refined=views.get("refined"),
        refined_sentence=refined_sentence(result, actions.discrete) if "refined" in trees else None,
        failure_mark=result["search"].get("failure_mark"),
        held=surfaces["held"] if surfaces else {},
        search=tree_charts.search_charts(
            result["search"], drawn.get("curves", {}), actions.discrete
        ),
        sweeps=sweeps(result),
    )


def _view(
    stored: Stored,
    drawn: Figures,
    name: str,
    named: NamedTree,
    span: tuple[float, float],
    agent_surface: Chart | None,
) -> TreeView:
    figures, file = stored.result[name], "policy.py" if name == "tree" else f"{name}/policy.py"
    plane = drawn.get("surfaces", {}), name, named.actions, span
    return TreeView(
        name=name,
        figures=figures,
        diagram=diagram(named, span),
        replay=tree_replay(named, drawn["replay"]),
        surfaces=[agent_surface, tree_charts.surface(*plane), tree_charts.difference(*plane)]
        if agent_surface
        else [],
        weak_leaves=weak_leaves(named, drawn["disagreement"][name]),
        rules=_listing("\n".join(figures["rules"])),
        policy_file=file,
        policy=_listing(stored.read(file).decode()),
    )


def _listing(text: str) -> str | None:
    return text if len(text) <= MAX_LISTING else None


def _action_span(trees: list[NamedTree], surfaces: Figures | None) -> tuple[float, float]:
    """One colour scale for a continuous action's first dimension, centred on 0 if it holds 0."""
    values = [named.tree.values[named.tree.leaves, 0] for named in trees]
    values += [np.ravel(surfaces["actions"]["agent"])] if surfaces else []
    low, high = float(np.concatenate(values).min()), float(np.concatenate(values).max())
    if low < 0 < high:
        return -max(-low, high), max(-low, high)
    return (low, high) if high > low else (low - 1, high + 1)
