"""The lanes of a replay's timeline. Step `i` spans `i` to `i + 1`, and a lane is 100 high."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

import numpy as np

from protox_ray.report.common.palette import ACCENT, INK, MUTED, WARNING, colour_of
from protox_ray.report.common.wording import shortened

BAR_HEIGHT = 45

# Each discrete action's name and colour.
Key = list[tuple[str, str]]


@dataclass(frozen=True)
class Bar:
    start: int
    length: int
    top: float
    height: float
    colour: str


@dataclass(frozen=True)
class Lane:
    """`lines` are pairs of a colour and SVG points. `kind` is a CSS class."""

    label: str
    kind: str
    bars: list[Bar] = field(default_factory=list)
    lines: list[tuple[str, str]] = field(default_factory=list)


@dataclass(frozen=True)
class Replay:
    """`data` is what the page's script reads."""

    lanes: list[Lane]
    key: Key
    data: dict[str, Any]


def choice_lanes(players: Mapping[str, np.ndarray], names: Sequence[str]) -> tuple[list[Lane], Key]:
    """A lane for each player's actions, and the key to those that any of them takes."""
    lanes = [action_lane(who, chosen, len(names)) for who, chosen in players.items()]
    taken = np.unique(np.concatenate(list(players.values())))
    return lanes, [(shortened(names[action], 40), colour_of(action)) for action in taken]


def action_lane(label: str, actions: np.ndarray, action_count: int) -> Lane:
    """Actions, by position. Each has a height of its own as well as a colour."""
    pitch = (100 - BAR_HEIGHT) / max(action_count - 1, 1)
    bars = [
        Bar(start, length, round(action * pitch, 1), BAR_HEIGHT, colour_of(action))
        for action, start, length in _runs(actions)
    ]
    return Lane(label, "actions", bars)


def disagreement_lane(marked: np.ndarray) -> Lane:
    return marks_lane(f"Disagreements ({marked.sum():,})", marked, WARNING)


def flip_lane(agent: np.ndarray) -> Lane:
    marked = flip_points(agent)
    return marks_lane(f"Flip points ({marked.sum():,})", marked, INK)


def flip_points(agent: np.ndarray) -> np.ndarray:
    return np.append(False, np.diff(agent) != 0)


def trace_lane(
    name: str, agent: np.ndarray, tree: np.ndarray | None = None, model: str = "the tree"
) -> Lane:
    """A feature over time, or one dimension of the agent's action with the tree's."""
    traces = {MUTED: agent} if tree is None else {MUTED: agent, ACCENT: tree}
    low, high = np.min(list(traces.values())), np.max(list(traces.values()))
    lines = []
    for colour, trace in traces.items():
        heights = 95 - 90 * (trace - low) / (high - low) if high > low else np.full(len(trace), 50)
        lines.append((colour, " ".join(f"{at + 0.5},{y:.0f}" for at, y in enumerate(heights))))
    key = "" if tree is None else f": the agent in grey, {model} in blue"
    return Lane(shortened(name, 70) + key, "feature" if tree is None else "trace", lines=lines)


def marks_lane(label: str, marked: np.ndarray, colour: str) -> Lane:
    bars = [Bar(start, length, 0, 100, colour) for on, start, length in _runs(marked) if on]
    return Lane(label, "marks", bars)


def _runs(values: np.ndarray) -> list[tuple[int, int, int]]:
    """Each stretch of equal values: the value, where it starts and how long it is."""
    runs, start = [], 0
    for value, same in groupby(values.tolist()):
        runs.append((value, start, len(list(same))))
        start += runs[-1][2]
    return runs
