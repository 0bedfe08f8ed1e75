"""DAgger (Ross et al., 2011): the model plays, the agent labels, and the model trains on."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from itertools import pairwise

import numpy as np

from protox_ray.progress import Advance
from protox_ray.prototypes.model import PrototypeModel
from protox_ray.prototypes.settings import TutoringSettings
from protox_ray.prototypes.training import Trained
from protox_ray.prototypes.tutoring.fresh import LONGEST_EPISODE, Answered, fresh_states
from protox_ray.prototypes.tutoring.training import Tutoring
from protox_ray.prototypes.tutoring.tutor import Tutor
from protox_ray.workers import Map

ROUNDS = 4


def dagger(
    trained: Trained,
    tutor: Tutor,
    settings: TutoringSettings,
    seed: int,
    pool: Callable[[], AbstractContextManager[Map]],
    on_a_device: Callable[[Callable[[str, Advance], Tutoring]], Tutoring],
) -> tuple[PrototypeModel, np.ndarray]:
    """The tutored model, and the hashes of the fresh states that it learnt from.

    Args:
        pool: Gives workers for a round's play. They free their CPUs for its training.
        on_a_device: Runs a round's training, perhaps on another machine.
    """
    steps, fresh = settings.agent_steps or 0, (settings.fresh_steps or 0) * tutor.plays
    # A round is no shorter than an episode, whose later states it would otherwise never meet.
    episode = min(LONGEST_EPISODE, trained.data.step.max() + 1)
    rounds = int(np.clip(fresh // episode, 1, ROUNDS))
    # Early rounds are short, so that most states arrive while the learning rate is still high.
    ends = [steps * number**2 // rounds**2 for number in range(rounds + 1)]
    tutoring, each = Tutoring(trained.model, steps, seed), fresh // rounds
    sources, rates = [_demonstrated(trained, tutor)], [1 / steps]
    for number, (start, end) in enumerate(pairwise(ends), 1):
        if fresh:
            players = tutor.agent, tutoring.model, tutor.parts, number / (rounds + 1)
            played = range((number - 1) * each, number * each)
            with pool() as workers:
                sources.append(fresh_states(*players, played, seed, workers))
            rates.append(1 / (steps - start))  # late states are drawn more often, to catch up
        train = partial(tutoring.train, sources, rates, tutor.on_states, range(start, end))
        tutoring = on_a_device(train)
    seen = [np.empty(0, np.int64), *(source.states.hashes() for source in sources[1:])]
    return tutoring.model, np.unique(np.concatenate(seen))


def _demonstrated(trained: Trained, tutor: Tutor) -> Answered:
    """The training steps. An agent that can be asked gives the answers, since it has scores too."""
    data, rows = trained.data, trained.splits.train
    states = data.states().only(rows).compact()
    if tutor.on_states:
        return Answered.by(tutor.on_states, states)
    return Answered(states, data.action[rows], None if data.scores is None else data.scores[rows])
