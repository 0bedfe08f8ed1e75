"""A failure beside its rescue, step by step. The last position of each is its end."""

from collections.abc import Mapping
from itertools import accumulate, zip_longest
from typing import NamedTuple

import numpy as np

from protox_ray.audits.failures.figures import CaseFigures
from protox_ray.envs.actions import Actions, Choice
from protox_ray.report.common import timeline
from protox_ray.report.common.action_table import part_names, spelt
from protox_ray.report.common.palette import ACCENT, WARNING
from protox_ray.report.common.scores import Figures
from protox_ray.report.common.wording import amount, shortened

TRACED_FEATURES = 2
# A line has at most about this many points, however long its episode is.
POINTS = 1000
_COLOURS = {"failure": WARNING, "rescue": ACCENT}


class Mark(NamedTuple):
    """What happens in a take, for `length` steps from `step`."""

    words: str
    step: int
    length: int


def audit_replay(
    case: CaseFigures, film: Figures, actions: Actions, pictures: dict[str, str], *, failed: bool
) -> timeline.Replay:
    """The worst episode is replayed even if it hasn't `failed`."""
    endings = {"failure": case.ending, "rescue": (case.rescue or case).ending}
    decisive = case.rescue.step if case.rescue else case.failed_after - 1
    marks = {"failure": Mark("It fails", case.failed_after - 1, 1)} if failed else {}
    if rescue := case.rescue:
        marks["rescue"] = (
            Mark("The other takes over", rescue.step, rescue.steps - rescue.step)
            if rescue.handover
            else Mark("The change is made", rescue.step, rescue.hold)
        )
    return replay_of(film, actions, pictures, endings, decisive, marks)


def replay_of(
    film: Figures,
    actions: Actions,
    pictures: dict[str, str],
    endings: Mapping[str, str],
    decisive: int,
    marks: Mapping[str, Mark] | None = None,
) -> timeline.Replay:
    """It opens at the `decisive` step. `endings` and `marks` go by the names of the takes."""
    marks = marks or {}
    takes = {name: film[name] for name in _COLOURS if name in film}
    taken = {name: np.array(take["actions"]) for name, take in takes.items()}
    earned = {name: [0.0, *accumulate(take["rewards"])] for name, take in takes.items()}
    steps = max(map(len, earned.values()))
    lanes, key = _action_lanes(actions, taken)
    lanes = [*(_mark_lane(mark, steps, _COLOURS[name]) for name, mark in marks.items()), *lanes]
    lanes.append(_trace_lane("Return so far", earned))
    for index, feature in enumerate(film["features"][:TRACED_FEATURES]):
        lanes.append(_trace_lane(feature, {n: take["states"][index] for n, take in takes.items()}))
    both = zip_longest(*(take["actions"] for take in takes.values()))
    data = {
        "steps": steps,
        "disagreements": [step for step, pair in enumerate(both) if pair[0] != pair[-1]],
        "decisive": decisive,
        "features": [shortened(name, 40) for name in film["features"]],
        "parts": part_names(actions),
        "takes": [
            {
                "actions": spelt(actions, taken[name]),
                "ending": f"Over: {endings[name]}",
                "mark": marks[name]._asdict() if name in marks else None,
                "earned": [amount(total) for total in earned[name]],
                "states": take["states"],
                "frames": [(step, pictures[uri]) for step, uri in take["frames"]],
            }
            for name, take in takes.items()
        ],
    }
    return timeline.Replay(lanes, key, data)


def _mark_lane(mark: Mark, steps: int, colour: str) -> timeline.Lane:
    marked = np.isin(np.arange(steps), range(mark.step, mark.step + mark.length))
    return timeline.marks_lane(f"{mark.words} at step {mark.step:,}", marked, colour)


def _action_lanes(
    actions: Actions, taken: dict[str, np.ndarray]
) -> tuple[list[timeline.Lane], timeline.Key]:
    """One choice is drawn as coloured bars, with a key, and an action of parts as their traces."""
    if not isinstance(actions, Choice):
        names = enumerate(actions.names)
        return [
            _trace_lane(n, {k: a[:, i].tolist() for k, a in taken.items()}) for i, n in names
        ], []
    players = {
        f"Actions of the {name}" if len(taken) > 1 else "Actions": actions.index(values)
        for name, values in taken.items()
    }
    return timeline.choice_lanes(players, actions.names)


def _trace_lane(name: str, traces: dict[str, list[float]]) -> timeline.Lane:
    """The traces may differ in length. The failure's is drawn last, over the steps they share."""
    low, high = (extreme(map(extreme, traces.values())) for extreme in (min, max))
    lines = []
    for take, trace in reversed(traces.items()):
        steps = sorted({*range(0, len(trace), -(-len(trace) // POINTS)), len(trace) - 1})
        heights = (95 - 90 * (trace[s] - low) / (high - low) if high > low else 50 for s in steps)
        points = " ".join(f"{s + 0.5},{y:.0f}" for s, y in zip(steps, heights, strict=True))
        lines.append((_COLOURS[take], points))
    return timeline.Lane(
        f"{shortened(name, 40)} ({amount(low)} to {amount(high)})", "trace", lines=lines
    )
