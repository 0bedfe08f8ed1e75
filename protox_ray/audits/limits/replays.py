"""An episode just past each limit, as a page plays it."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from protox_ray.audits.failures.film import SPREAD, as_stored, with_telling_states
from protox_ray.audits.limits.breaking import returns
from protox_ray.audits.limits.figures import mildest_combination
from protox_ray.audits.limits.stress import StressTest
from protox_ray.audits.limits.trials import World, Worlds
from protox_ray.audits.outcomes import Outcome
from protox_ray.rollouts import filming


class _Scene(NamedTuple):
    world: World
    outcome: Outcome


def replays_of(test: StressTest) -> list[dict[str, Any]]:
    """The agent's worst episode at each size that breaks it, while the steps last."""
    trials, scenes = test.trials, []
    subject = next((each for each in test.subjects() if each.policy == 0), None)
    if subject is None or not test.agents[0].interface.follows_seed:
        return []
    ladders = (subject.ladder(axis, side) for axis in subject.axes for side in axis.sides)
    past = [each.rungs[place] for each in ladders if (place := each.bracket().breaks) is not None]
    for world in filter(None, [*past, mildest_combination(subject)]):
        outcomes = trials[world].outcomes
        if not trials[world].error:
            at_fault = test.breakings[0].at_fault(outcomes)
            worst = outcomes[np.lexsort((returns(outcomes), ~at_fault))[0]]
            if trials.progress.steps + worst.steps <= test.limit:
                trials.progress.steps += worst.steps
                scenes.append(_Scene(world, worst))
    return list(trials.workers(partial(_film, trials.worlds), scenes))


def _film(worlds: Worlds, scene: _Scene) -> dict[str, Any]:
    (world, outcome), agent = scene, worlds.agent_in(scene.world)
    shown = set(range(0, outcome.steps, -(-outcome.steps // SPREAD)))
    take = filming.film(agent, outcome.seed, shown, outcome.steps)
    film = with_telling_states(
        {"failure": as_stored(take)}, agent.interface.features, outcome.steps
    )
    # A policy that samples, or whose last digits vary with its batch, may play it otherwise.
    ending = outcome.ending if len(take.actions) == outcome.steps else "terminated"
    changed = {"sizes": world.sizes, "arguments": world.arguments}
    return film | changed | {"seed": outcome.seed, "ending": ending}
