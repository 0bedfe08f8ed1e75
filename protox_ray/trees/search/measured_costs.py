"""What a mistake costs an agent that has no scores, from episodes that are replayed with one."""

import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from protox_ray.agents.policy import Agent, Decision, Policy
from protox_ray.envs.actions import DiscreteActions
from protox_ray.envs.batches.batch import Seen
from protox_ray.envs.observations.flattening import made_finite
from protox_ray.rollouts.episodes import returns_of, trace_of
from protox_ray.rollouts.runner import Runner
from protox_ray.seeds import Purpose, generator
from protox_ray.trees.learn.samples import Samples
from protox_ray.trees.search.reference import training_episodes
from protox_ray.trees.search.samplers import labelled
from protox_ray.trees.search.teacher import Teacher

# Each episode is replayed this often. Fewer replays than the least tell nothing.
REPLAYS, LEAST_REPLAYS, MOST_REPLAYS = 4, 200, 4000
# A forest of so many trees is used if it explains this share of the variance in held-out replays.
TREES, LEAST_SKILL = 32, 0.1

# Gives `Samples.costs`.
Costs = Callable[[Samples], np.ndarray]


@dataclass(frozen=True)
class _WithOneMistake(Teacher):
    """For each seed, `mistakes` has a step, and the part of the action that then takes a value."""

    mistakes: Mapping[int, tuple[int, int, int]] = field(kw_only=True)
    going: list[int] = field(default_factory=list)
    clock: Iterator[int] = field(default_factory=lambda: iter(()))

    def start_from(self, seeds: Sequence[int]) -> Policy:
        policy = self.policy.start_from(seeds)
        return replace(self, policy=policy, going=list(seeds), clock=itertools.count())

    def keep(self, going: np.ndarray) -> None:
        self.policy.keep(going)
        self.going[:] = itertools.compress(self.going, going)

    def respond(self, seen: Seen) -> Decision:
        actions, now = self.policy.respond(seen).actions.copy(), next(self.clock)
        for row, seed in enumerate(self.going):
            step, part, value = self.mistakes.get(seed, (-1, 0, 0))
            if step == now:
                actions.reshape(len(actions), -1)[row, part] = value
        return Decision(actions)


def measured_costs(
    agent: Agent, runner: Runner, seed: int, count: int, length: float
) -> Costs | None:
    """How far each choice moves the return, if `count` replays of this `length` can tell.

    A forest learns that from the state, the agent's action and the choice that took its place.
    """
    actions, interface, count = agent.interface.actions, runner.interface, min(count, MOST_REPLAYS)
    repeats = interface.follows_seed and not (agent.is_stochastic or interface.is_team)
    affordable = runner.budget.affords(interface.horizon, 4 * count) == 4 * count
    if (
        not (isinstance(actions, DiscreteActions) and repeats and affordable)
        or count < LEAST_REPLAYS
    ):
        return None
    from sklearn.ensemble import ExtraTreesRegressor

    policy = agent.policy

    def inputs(samples: Samples, choices: np.ndarray) -> np.ndarray:
        chosen = choices[:, None] == np.arange(actions.mask_size)
        return np.hstack([made_finite(samples.states), actions.targets(samples.actions), chosen])

    episodes = training_episodes(policy, runner, seed, int(count * length / REPLAYS))
    rng, met = generator(seed, Purpose.NOISE), labelled(policy, trace_of(episodes))
    seeds, steps = [each.seed for each in episodes], np.array([each.steps for each in episodes])
    options = [(part, value) for part, each in enumerate(actions.parts) for value in each.values]
    tried, changes = [], []
    for _ in range(REPLAYS):
        times = rng.integers(steps)
        at = met[steps.cumsum() - steps + times]
        liking = rng.random((len(at), len(options))) + ~actions.targets(at.actions)
        choices = (liking if at.masks is None else liking * at.masks).argmax(axis=1)
        mistakes = {s: (t, *options[c]) for s, t, c in zip(seeds, times, choices, strict=True)}
        erring = _WithOneMistake(policy, actions, (), policy.looks_past_view, mistakes=mistakes)
        (played,) = runner.play([erring], seeds)
        tried.append(inputs(at, choices))
        changes.append(abs(returns_of(played) - returns_of(episodes)))
        if not np.ptp(changes):  # all mistakes cost alike
            return None
    forest = ExtraTreesRegressor(
        TREES, min_samples_leaf=3, bootstrap=True, oob_score=True, random_state=rng.integers(2**31)
    )
    if forest.fit(np.vstack(tried), np.concatenate(changes)).oob_score_ < LEAST_SKILL:
        return None
    return lambda samples: np.column_stack(
        [forest.predict(inputs(samples, np.full(len(samples), c))) for c in range(len(options))]
    )
