"""`protox record`: an agent's episodes into Parquet."""

import re
from collections.abc import Iterable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from protox_ray.agents.policy import Agent
from protox_ray.agents.spec import AgentSpec
from protox_ray.agents.weakness import weakness
from protox_ray.data.recording.parquet import with_cautions
from protox_ray.envs.spec import EnvSpec, with_seats
from protox_ray.loading.agents import open_agent
from protox_ray.progress import bar, log
from protox_ray.rollouts import recording
from protox_ray.rollouts.recording import RecordSettings
from protox_ray.runs.fingerprint import fingerprint, identity
from protox_ray.runs.inputs import agent_files
from protox_ray.runs.plan import Plan, carry_out
from protox_ray.runs.result import input_cautions
from protox_ray.runs.stage import Stage
from protox_ray.runs.workspace import Job, Place, Workspace
from protox_ray.storage import Location

_PART = re.compile(r"part-\d{6}\.parquet")
_OF_A_TEAM = (
    "An episode of this recording is a whole game, so its step, reward, terminated and truncated "
    "are the game's. A seat's own reward is under seat_reward."
)


class RecordJob(RecordSettings, Job):
    pass


def record(env: Any, agent: Any, *, out: Place | None = None, **settings: Any) -> str:
    """Record whole episodes, and give the folder that holds them."""
    env = with_seats(env, settings)
    job, spec, source = RecordJob.parse(settings), EnvSpec.parse(env), AgentSpec.parse(agent)
    plan = plan_recording(
        open_agent(source, spec, job.in_process), source, job.part(RecordSettings), job
    )
    return str(carry_out("record", plan, job, out))


def plan_recording(agent: Agent, source: AgentSpec, settings: RecordSettings, job: Job) -> Plan:
    settings.keeps_frames(agent.interface)
    env_id = agent.interface.spec.id
    made_from = fingerprint(agent=identity(agent, source), record=settings, seed=job.seed)
    return Plan(env_id, made_from, partial(_record, agent, settings), env_id, agent_files(source))


def _record(agent: Agent, settings: RecordSettings, workspace: Workspace, stage: Stage) -> None:
    if stage.is_done():
        return
    stage.scratch.delete()
    names: list[str] = []
    returns: list[float] = []

    def cautions() -> list[str]:
        usual = not (settings.noise or settings.seeds)  # chosen episodes are often the worst ones
        team = [_OF_A_TEAM] * agent.interface.is_team
        return input_cautions(agent, *team, *(weakness(agent, np.array(returns)) if usual else ()))

    def named(tables: Iterable[pa.Table]) -> Iterator[tuple[pa.Table, Location]]:
        for table in tables:
            names.append(f"part-{len(names):06d}.parquet")
            totals = table.group_by("episode").aggregate([("reward", "sum"), ("step", "count")])
            if max(totals["step_count"].to_pylist()) >= agent.interface.horizon:
                agent.interface.note_cut()
            returns.extend(totals["reward_sum"].to_pylist())
            yield with_cautions(table, cautions()), stage.scratch / names[-1]

    with workspace.backend.pool() as workers, bar("Recording", settings.steps) as advance:
        seed, cpus = workspace.job.seed, workspace.backend.cpus()
        tables = recording.record(agent, settings, seed, workers, advance, cpus)
        workspace.backend.write_parts(named(tables))
    # A crash can leave parts that no manifest names, and they would pass for rows of this one.
    stage.adopt(names, lookalikes=filter(_PART.fullmatch, stage.folder.children()))
    log.info("Recorded %d episodes, with a mean return of %.1f.", len(returns), np.mean(returns))
    for caution in cautions():  # stored too, but a recording has no summary to show them
        log.warning(caution)
