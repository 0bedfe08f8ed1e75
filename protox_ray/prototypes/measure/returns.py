"""A model's own return on test episodes, beside its agent's and that of random play."""

import zlib
from collections.abc import Sequence

from protox_ray.agents.policy import Agent, Policy
from protox_ray.formats import Returns
from protox_ray.intervals import lead_ci95, summarise_returns
from protox_ray.progress import bar
from protox_ray.prototypes.measure.records import PlayedModel
from protox_ray.rollouts.episodes import Episode, returns_of
from protox_ray.rollouts.loop import Step
from protox_ray.rollouts.runner import Runner, StepBudget
from protox_ray.rollouts.verdict import default_epsilon, unseen_risk, verdict_of
from protox_ray.seeds import DataSplit
from protox_ray.workers import Map

# Random play gets a quarter as many episodes as the agent, but no fewer than this if it has them.
RANDOM_EPISODES = 5


def measure_returns(
    model: Agent, agent: Agent | None, episodes: int, seed: int, workers: Map
) -> tuple[Returns, Returns | None]:
    """The model's and the agent's. They play from the same starts, each seeing what it needs."""
    seeds = model.interface.episode_seeds(seed, DataSplit.TEST, episodes)
    played = _play(model, model.policy, seeds, workers, "Playing the model")
    if agent is None:
        return Returns.model_validate(summarise_returns(returns_of(played))), None
    agent_played = _play(agent, agent.policy, seeds, workers, "Playing the agent")
    few = seeds[: max(RANDOM_EPISODES, episodes // 4)]
    random = returns_of(_play(agent, None, few, workers, "Playing at random"))
    # One episode that is played many times is still one, and has no interval.
    repeats = episodes > 1 and all(len({e.notes for e in p}) == 1 for p in (played, agent_played))
    ours, theirs = (returns_of(p[:1] if repeats else p) for p in (played, agent_played))
    epsilon, paired = default_epsilon(theirs, random), agent.interface.follows_seed
    risk = unseen_risk(random, theirs, min(ours.min(), theirs.min()), episodes)
    verdict = verdict_of(ours, theirs, epsilon, risk, paired=paired)
    judged = PlayedModel(
        **summarise_returns(ours),
        verdict=verdict,
        matches_agent=verdict != "falls short",
        lead_ci95=lead_ci95(ours, theirs, paired=paired),
        unseen_risk=risk,
        random_return=float(random.mean()),
        epsilon=epsilon,
        repeated=episodes if repeats else None,
    )
    return judged, Returns.model_validate(summarise_returns(theirs))


def _play(
    owner: Agent, policy: Policy | None, seeds: Sequence[int], workers: Map, description: str
) -> list[Episode]:
    with bar(description, len(seeds)) as advance:
        runner = Runner(owner.interface, workers, StepBudget())
        return runner.play([policy], seeds, reader=_Checksums, advance=advance)[0]


class _Checksums:
    """Of each episode's states and rewards, to tell repeats without keeping the pictures."""

    def __init__(self, episodes: int) -> None:
        self._sums = [0] * episodes

    def read(self, step: Step) -> None:
        for episode, *parts in zip(step.episodes, step.seen.states, step.rewards, strict=True):
            for part in parts:
                self._sums[episode] = zlib.crc32(part.tobytes(), self._sums[episode])

    def finish(self) -> list[int]:
        return self._sums
