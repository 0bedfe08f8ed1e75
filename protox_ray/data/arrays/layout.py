"""Arrays that have an axis for episodes or for parallel environments, beside that for steps."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from protox_ray.data.episodes import as_flags
from protox_ray.data.roles import FLAGS, Role, role_of
from protox_ray.data.spec import DataSpec
from protox_ray.envs.observations.parts import USUAL_STACK
from protox_ray.envs.observations.spaces import is_picture
from protox_ray.errors import ProtoxError

Shape = tuple[int, ...]


def layout_of(seen: Shape, acted: Shape, marks: Mapping[str, np.ndarray], spec: DataSpec) -> str:
    """A value for `DataSpec.layout`, from the shapes of the observations and the actions."""
    if spec.layout:
        if spec.layout != "steps" and min(len(seen), len(acted)) < 2:
            raise ProtoxError(f"{spec.source} has no axis for {spec.layout}: leave `layout` out.")
        return spec.layout
    if min(len(seen), len(acted)) < 2 or acted[1] == 1:
        return "steps"
    extra = seen[0] - acted[0], seen[1] - acted[1]  # T + 1 observations show the axis of time
    grids = {name: mark for name, mark in marks.items() if mark.shape[:2] == acted[:2]}
    if extra not in ((0, 0), (0, 1), (1, 0)) or (len(seen) == 2 and not grids):
        return "steps"
    if grids or len(acted) > 2 or acted[0] == 1:
        if extra == (1, 0):
            return "environments"
        if extra == (0, 1) or acted[0] == 1 or _marks_only_edges(grids):
            return "episodes"
    elif extra != (0, 0) and (
        any(_marks_long_episodes(name, mark) for name, mark in marks.items())
        or (is_picture(seen[2:]) and seen[1] <= USUAL_STACK)
    ):
        return "steps"
    raise ProtoxError(
        f"{spec.source} has observations of shape {seen} and actions of shape {acted}. Say what "
        f"their first axes count: --data-arg layout=episodes for {acted[0]:,} episodes, "
        f"layout=environments for {acted[1]:,} parallel environments, or layout=steps for "
        f"{acted[0]:,} steps."
    )


def _marks_only_edges(grids: Mapping[str, np.ndarray]) -> bool:
    """Whether the markers make each entry of the first axis one whole episode."""
    starts, ends = (
        [mark != 0 for name, mark in grids.items() if role_of(name) in roles]
        for roles in ((Role.START,), (Role.TERMINAL, Role.END))
    )
    return any(flags[:, 0].all() and not flags[:, 1:].any() for flags in starts) or bool(
        ends and np.any(ends, axis=0)[:, -1].all()
    )


def _marks_long_episodes(name: str, mark: np.ndarray) -> bool:
    """Whether it is a marker for each step, and can't be a fact about each episode."""
    if role_of(name) in FLAGS:
        return bool(0 < np.mean(mark != 0) <= 0.5)
    return role_of(name) is Role.EPISODE and len(np.unique(mark)) < mark.size


@dataclass(frozen=True)
class Lanes:
    """Runs of consecutive steps, side by side in arrays: episodes, or parallel environments.

    Attributes:
        real: (lanes, steps), false where a lane is only padded to the common length.
    """

    real: np.ndarray
    time_first: bool

    @property
    def lane(self) -> np.ndarray:
        """For each real step, lane after lane."""
        return np.nonzero(self.real)[0]

    @property
    def rows(self) -> np.ndarray:
        """Each real step's position in the actions, with their first two axes made one."""
        lane, step = np.nonzero(self.real)
        lanes, steps = self.real.shape
        return step * lanes + lane if self.time_first else lane * steps + step

    def flatten(self, values: np.ndarray, name: str, source: str) -> np.ndarray:
        """The real steps of an array, which may have one more step than the actions."""
        by_lane = values.swapaxes(0, 1) if self.time_first and values.ndim > 1 else values
        lanes, steps = self.real.shape
        if by_lane.shape[:2] not in ((lanes, steps), (lanes, steps + 1)):
            raise ProtoxError(f"{source}: {name}, of shape {values.shape}, doesn't fit the rest.")
        return by_lane[:, :steps][self.real]


def padded_episodes(
    seen: np.ndarray, steps: int, ends: Sequence[tuple[str, np.ndarray]], source: str
) -> np.ndarray:
    """`Lanes.real` for observations (episodes, steps, …), in which short episodes may be padded.

    What follows an episode's end is padding if nothing moves there, or if it is all marked as
    ended. Otherwise the environment was reset. With no ends marked, padding is zeros or NaN.
    """
    flat = seen[:, :steps].reshape(len(seen), steps, -1)
    blank = (flat == 0).all(axis=2) | (flat != flat).all(axis=2)
    ended = np.zeros_like(blank)
    for name, mark in ends:
        ended |= as_flags(mark, name, source).reshape(blank.shape)
    if ended[:, :-1].any():
        padding = np.cumsum(ended, axis=1) - ended > 0
        still = blank | np.pad((flat[:, 1:] == flat[:, :-1]).all(axis=2), ((0, 0), (1, 0)))
        first = np.diff(padding, prepend=False)  # may hold the final observation
        is_padded = (still | first)[padding].all() or ended[padding].all()
    else:
        padding = np.flip(np.logical_and.accumulate(np.flip(blank, 1), axis=1), 1)
        is_padded = flat.shape[2] > 1 and (blank == padding).all()
    return ~padding if is_padded else np.ones_like(blank)
