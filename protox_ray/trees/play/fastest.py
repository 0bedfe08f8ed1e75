"""Choosing the fastest way for a search to play. Each is checked against the real thing."""

from contextlib import suppress
from dataclasses import replace

import gymnasium
import numpy as np

from protox_ray.envs.atari.games import is_atari
from protox_ray.envs.compiled.walkers import is_walker
from protox_ray.envs.interface import Interface, inspect_env
from protox_ray.envs.spec import Preprocessing
from protox_ray.errors import ProtoxError
from protox_ray.progress import log
from protox_ray.rollouts.episodes import trace_of
from protox_ray.rollouts.runner import Runner
from protox_ray.rollouts.trial import SEEDS
from protox_ray.trees.play.search_runner import SearchRunner
from protox_ray.trees.play.simulator import Simulator
from protox_ray.trees.play.walking import play_walker

# A fused walker's episodes go to the workers one by one.
WALKER_TASKS = 64
# Of a registered vector form. Most candidates play only a few episodes, so more would stand idle.
COPIES = 16


def fastest(runner: Runner) -> SearchRunner:
    interface = runner.interface
    if interface.has_dynamics:
        return Simulator.of(runner)
    if is_walker(interface):
        return SearchRunner.of(runner, player=play_walker, least_tasks=WALKER_TASKS)
    with suppress(ProtoxError):  # a vector form that fails is one that we do without
        interface = _vector_form(runner) or interface
    return SearchRunner.of(runner, interface=replace(interface, plays_every_copy=False))


def _vector_form(runner: Runner) -> Interface | None:
    """The task's `vector_entry_point`, if one copy of that plays just as the task does."""
    interface, spec = runner.interface, runner.interface.spec
    registered = gymnasium.registry.get(spec.id.rpartition(":")[2])
    plain = not (spec.wrappers or is_atari(spec.id)) and spec.preprocessing == Preprocessing()
    # Under a limit, the steps of copies that only wait would go uncounted.
    usable = interface.copies == 1 and interface.follows_seed and runner.budget.limit is None
    if not (registered and registered.vector_entry_point and plain and usable):
        return None

    def with_copies(count: int) -> Interface:
        args = spec.args | {"id": spec.id, "num_envs": count}
        made = inspect_env(spec.replace(id="gymnasium:make_vec", args=args))
        return replace(made, features=interface.features, actions=interface.actions)

    single, vector = (
        trace_of(replace(runner, interface=each).play([None], SEEDS, traced=True)[0])
        for each in (interface, with_copies(1))
    )
    for ours, theirs in zip(vars(single).values(), vars(vector).values(), strict=True):
        if np.shape(ours) != np.shape(theirs) or not (ours is None or np.allclose(ours, theirs)):
            return None
    log.info("The search plays in the vector form of %s, which a trial found the same.", spec.id)
    return with_copies(COPIES)
