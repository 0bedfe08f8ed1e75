"""Short bursts of random actions, which show how a world responds."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from protox_ray.agents.policy import Policy
from protox_ray.audits.diagnosis.responses import Course, Spread
from protox_ray.envs.actions import Actions, Choice, DiscreteActions, Quantities
from protox_ray.rollouts.episodes import Columns
from protox_ray.rollouts.loop import Step
from protox_ray.seeds import Purpose, generator

# A probe is this many steps from a start. It draws a new action in this share of them.
PROBE_STEPS, REDRAWN = 30, 0.5


def probing_spread(courses: Sequence[Course]) -> Spread:
    """About as strong as an agent's own actions.

    Where those are alike and lie around 0, probes are the same under any order and any signs.
    """
    mean, deviation = Spread.of(np.concatenate([course.actions for course in courses]))
    sizes = np.hypot(mean, deviation)
    size = float(np.sqrt(np.mean(sizes**2))) or 1.0
    if (abs(mean) > 4 * deviation).any() and (deviation > 0).all():
        return Spread(mean, deviation)
    is_alike = sizes.min() > size / 10 or not sizes.any()
    return Spread(0 * mean, np.full_like(mean, size) if is_alike else sizes.clip(size / 10))


@dataclass(eq=False)
class Probe(Policy):
    """Takes random actions: any allowed choice, or quantities that are `spread` like an agent's."""

    actions: Actions
    spread: Spread
    generators: Sequence[np.random.Generator] = ()
    held: np.ndarray | None = None

    def start_from(self, seeds: Sequence[int]) -> Policy:
        return replace(self, generators=[generator(seed, Purpose.NOISE) for seed in seeds])

    @property
    def remembers(self) -> bool:
        return True

    def keep(self, going: np.ndarray) -> None:
        assert self.held is not None
        self.generators = [self.generators[row] for row in np.flatnonzero(going).tolist()]
        self.held = self.held[going]

    def act(self, states: np.ndarray, masks: np.ndarray | None = None) -> np.ndarray:
        rows = enumerate(self.generators)
        self.held = np.array([self._next(rng, row, masks) for row, rng in rows])
        return self.held

    def _next(self, rng: np.random.Generator, row: int, masks: np.ndarray | None) -> np.ndarray:
        kind = self.actions
        if self.held is not None and masks is None and rng.random() > REDRAWN:
            return self.held[row]
        if isinstance(kind, DiscreteActions):
            return kind.sample(np.ones(kind.mask_size, bool) if masks is None else masks[row], rng)
        assert isinstance(kind, Quantities)
        drawn = self.spread.mean + self.spread.deviation * rng.uniform(-1, 1, len(kind)) * 3**0.5
        return drawn.clip(*kind.bounds())


def course_of(states: np.ndarray, taken: np.ndarray, actions: Actions, features: int) -> Course:
    """A choice becomes a column for each value. Of a stack, only the latest frame is kept."""
    columns = actions.targets(taken) if isinstance(actions, Choice) else taken
    latest = states[:, -features:] if features else np.empty((len(states), 0))
    return Course(np.nan_to_num(latest.astype(float), posinf=0, neginf=0), columns.astype(float))


class CourseReader(Columns):
    """In a game it follows the first seat to have a turn, so that each state leads to the next."""

    def __init__(self, actions: Actions, features: int, count: int) -> None:
        super().__init__()
        self._actions, self._features = actions, features
        self._seat: str | None = None

    def read(self, step: Step) -> None:
        shown = step.seen.observations
        self._seat = self._seat or step.seen.seat
        if step.seen.seat == self._seat:
            self.add(step, shown if self._features else shown[:, :0], step.actions)

    def finish(self) -> list[Course]:
        return [
            course_of(states, taken, self._actions, self._features)
            for states, taken in self.by_episode()
        ]
