"""What the page shows of a tree's folder."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from protox_ray.report.common.charts import Chart
from protox_ray.report.common.pictures import fitted
from protox_ray.report.common.scores import Figures
from protox_ray.report.common.sweeps import Sweep, sweeps
from protox_ray.report.common.timeline import Replay
from protox_ray.report.common.wording import numbered_rules
from protox_ray.report.results import TREE_DATA
from protox_ray.report.stored import Stored
from protox_ray.report.tree import surface_charts
from protox_ray.report.tree.cautions import WeakLeaf
from protox_ray.report.tree.diagram import diagram
from protox_ray.report.tree.gains import gains_of
from protox_ray.report.tree.gait import gait_chart
from protox_ray.report.tree.replay import tree_replay
from protox_ray.report.tree.robot import Robot, robot_of
from protox_ray.report.tree.search_charts import refinement_chart, search_charts
from protox_ray.report.tree.surface_caption import surface_caption
from protox_ray.report.tree.verdict import refined_sentence
from protox_ray.report.tree.weak_leaves import weak_leaves
from protox_ray.requirements.failure import Failure
from protox_ray.trees.measure.records import (
    AgentFigures,
    DistilledResult,
    TreeFigures,
    TreeResult,
)
from protox_ray.trees.model.named import NamedTree
from protox_ray.trees.model.rules import leaf_lines, rules

# Rules or code longer than this are left in their file, which keeps the page small.
MAX_LISTING = 500_000
FILM_BYTES = 1_500_000


@dataclass(frozen=True)
class TreeView:
    """The tree, or the refined one. Its `rules` or one of its `files` is None if it is too long."""

    name: str
    figures: TreeFigures
    diagram: list[dict[str, Any]]
    replay: Replay
    robot: Robot | None
    gains: dict[str, Any] | None
    gait: Chart | None
    surfaces: list[Chart]
    surface_caption: str | None
    weak_leaves: list[WeakLeaf]
    rules: str | None
    folder: str
    files: dict[str, str | None]


@dataclass(frozen=True)
class TreesView:
    discrete: bool
    agent: AgentFigures | None
    tree: TreeView
    refined: TreeView | None
    refined_sentence: str | None
    failure: str
    film: dict[str, Any] | None
    search: list[Chart]
    refinement: Chart | None
    min_fidelity: float | None
    sweeps: list[Sweep]


def trees_view(result: TreeResult, stored: Stored, trees: dict[str, NamedTree]) -> TreesView:
    drawn = stored.drawn(TREE_DATA)
    surfaces, actions = drawn.get("surfaces"), trees["tree"].actions
    span = _action_span(list(trees.values()), surfaces)
    agent = surfaces and surface_charts.surface(surfaces, "agent", actions, span)
    views = {
        name: _view(stored, drawn, name, getattr(result, name), named, span, agent)
        for name, named in trees.items()
    }
    distilled = result if isinstance(result, DistilledResult) else None
    least = (stored.result["settings"].get("tree") or {}).get("min_fidelity")
    return TreesView(
        discrete=actions.discrete,
        agent=distilled.agent if distilled else None,
        tree=views["tree"],
        refined=views.get("refined"),
        refined_sentence=refined_sentence(result, actions.discrete),
        failure=_failure_of(distilled),
        film=_film(drawn["replay"]),
        search=search_charts(result.search, drawn.get("curves", {}), actions.discrete),
        refinement=refinement_chart(distilled.search, least, actions.discrete)
        if distilled
        else None,
        min_fidelity=least,
        sweeps=sweeps(stored.result),
    )


def _view(
    stored: Stored,
    drawn: Figures,
    name: str,
    figures: TreeFigures,
    named: NamedTree,
    span: tuple[float, float],
    agent_surface: Chart | None,
) -> TreeView:
    folder = "" if name == "tree" else f"{name}/"
    plane = drawn.get("surfaces", {}), name, named.actions, span
    states = np.array(drawn["replay"]["states"], float)
    return TreeView(
        name=name,
        figures=figures,
        diagram=diagram(named, span),
        replay=tree_replay(named, drawn["replay"]),
        robot=robot_of(named, drawn.get("profiles", {}).get(name)),
        gains=gains_of(named, states),
        gait=gait_chart(named, states),
        surfaces=[agent_surface, surface_charts.surface(*plane), surface_charts.difference(*plane)]
        if agent_surface
        else [],
        surface_caption=surface_caption(drawn["surfaces"], named) if agent_surface else None,
        weak_leaves=weak_leaves(named, drawn["disagreement"][name]),
        rules=_listing("\n".join(numbered_rules(rules(named), leaf_lines(named)))),
        folder=folder,
        files={f: _listing(stored.read(folder + f).decode()) for f in ("policy.py", "tree.json")},
    )


def _film(replay: Figures) -> dict[str, Any] | None:
    """A picture for every `stride` steps, as far as they go. Both trees' replays share them."""
    if not (frames := replay.get("frames")):
        return None
    shown = fitted(frames, FILM_BYTES)
    return {"stride": replay["stride"], "frames": [shown[uri] for uri in frames]}


def _listing(text: str) -> str | None:
    return text if len(text) <= MAX_LISTING else None


def _action_span(trees: list[NamedTree], surfaces: Figures | None) -> tuple[float, float]:
    """One colour scale for a continuous action's first dimension, centred on 0 if it holds 0."""
    fixed = [named.tree for named in trees if not named.tree.kind.reads_state]
    values = [tree.values[tree.leaves, 0] for tree in fixed]
    values += [np.ravel(grid) for grid in surfaces["actions"].values()] if surfaces else []
    if not values:
        return -1, 1
    low, high = float(np.concatenate(values).min()), float(np.concatenate(values).max())
    if low < 0 < high:
        return -max(-low, high), max(-low, high)
    return (low, high) if high > low else (low - 1, high + 1)


def _failure_of(distilled: DistilledResult | None) -> str:
    """What its tail counts as one."""
    tail = getattr(distilled and distilled.tree, "tail", None)  # a tree may not have played
    if distilled is None or tail is None:
        return ""
    fail = tail.fail or f"return<{distilled.search.failure_mark or 0:.6g}"
    return Failure((fail,), tail.fail_from).meaning
