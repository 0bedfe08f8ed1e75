"""A game as its single seats meet it: who plays another's, and the steps of each of the agent's."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from protox_ray.agents.policy import Agent
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.batches.seats import Seat
from protox_ray.envs.interface import Interface
from protox_ray.rollouts.loop import Step, decide
from protox_ray.rollouts.views import Viewer
from protox_ray.seeds import seat_seed


@dataclass(frozen=True)
class Other:
    """An agent that plays seats other than those under study, through its own view."""

    agent: Agent
    source: AgentSpec

    @property
    def interface(self) -> Interface:
        return self.agent.interface

    def start(self, seat: Seat) -> Callable[[], np.ndarray]:
        policy = self.agent.policy.start_from([seat_seed(seat.seeds[0], seat.name)])
        viewer = Viewer(seat)
        return lambda: decide(policy, viewer.look()._replace(seat=seat.name), seat).actions


class SeatSteps:
    """Follows one game. A seat's step is whole only at its next turn, or when it leaves."""

    def __init__(self) -> None:
        self._taken: dict[str | None, Step] = {}

    def completed_by(self, step: Step) -> Iterator[tuple[int, Step]]:
        """Each with its place in the game, and numbered, paid and ended as its seat was."""
        self._taken[step.seen.seat] = step
        for seat in step.completed:
            taken = self._taken.pop(seat.name)
            own = taken._replace(
                time=seat.time - 1,
                rewards=np.array([seat.reward]),
                terminated=np.array([seat.terminated]),
                truncated=np.array([seat.truncated]),
                ended=np.array([seat.terminated or seat.truncated]),
                info=seat.info,
                last_states=partial(step.last_states, seat, taken.seen),
                completed=(),
            )
            yield taken.time, own
