"""`protox evaluate`: any policy's returns."""

from functools import partial
from typing import Any

import numpy as np
from pydantic import Field

from protox_ray.agents.spec import AgentSpec
from protox_ray.agents.weakness import weakness
from protox_ray.distributed.connect import connect
from protox_ray.envs.spec import EnvSpec, with_seats
from protox_ray.envs.teams.seating import UnlikeSeatsError
from protox_ray.intervals import summarise_returns
from protox_ray.loading.agents import open_agent
from protox_ray.loading.seats import in_unlike_seats
from protox_ray.progress import bar
from protox_ray.rollouts.episodes import returns_of
from protox_ray.rollouts.runner import Runner, StepBudget
from protox_ray.runs.result import input_cautions
from protox_ray.runs.workspace import Job

# Stable-Baselines3 and the robotics tasks say under this key whether the goal was reached.
_SUCCESS = "is_success"


class EvaluateJob(Job):
    """How a policy is evaluated.

    Attributes:
        episodes: How many are played.
    """

    episodes: int = Field(100, ge=1, le=10_000_000)


def evaluate(env: Any, agent: Any, **settings: Any) -> dict[str, Any]:
    """Play any policy. Episode `i` resets with `seed + i`.

    Returns:
        `return_mean`, `return_ci95` and `episodes`, and a value for each episode under `returns`,
        `lengths` and `endings`. Where the environment's last info has `is_success`, that is listed
        too, with its mean as `success_rate`.
    """
    env = with_seats(env, settings)
    job, spec, source = EvaluateJob.parse(settings), EnvSpec.parse(env), AgentSpec.parse(agent)
    try:
        opened = open_agent(source, spec, job.in_process)
    except UnlikeSeatsError:
        opened = in_unlike_seats(source, spec, partial(open_agent, timed=job.in_process))
    seeds = range(job.seed, job.seed + job.episodes)
    with (
        connect(job, spec.id) as backend,
        backend.pool() as workers,
        bar("Playing", len(seeds)) as advance,
    ):
        runner = Runner(opened.interface, workers, StepBudget())
        (episodes,) = runner.play([opened.policy], seeds, advance=advance)
    returns = returns_of(episodes)
    figures: dict[str, Any] = summarise_returns(returns)
    figures |= {
        "cautions": input_cautions(opened, *weakness(opened, returns)),
        "returns": returns.tolist(),
        "lengths": [episode.steps for episode in episodes],
        "endings": [episode.ending for episode in episodes],
    }
    if any(_SUCCESS in episode.info for episode in episodes):
        successes = [e.ending != "cut" and bool(e.info.get(_SUCCESS)) for e in episodes]
        figures |= {_SUCCESS: successes, "success_rate": float(np.mean(successes))}
    return figures
