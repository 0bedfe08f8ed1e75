"""`protox record`: an agent's episodes into Parquet."""

from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from protox_ray.agents.marks import warn_if_weak
from protox_ray.agents.policy import Agent
from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.agents import open_agent
from protox_ray.progress import bar, log
from protox_ray.rollouts import recording
from protox_ray.rollouts.recording import RecordSettings
from protox_ray.runs.stage import Stage, fingerprint, identity
from protox_ray.runs.workspace import Job, Place, Workspace, claim, default_place
from protox_ray.storage import Location


class RecordJob(RecordSettings, Job):
    pass


def record(env: Any, agent: Any, *, out: Place | None = None, **settings: Any) -> str:
    """Record whole episodes, and give the folder that holds them."""
    job, spec, source = RecordJob.parse(settings), EnvSpec.parse(env), AgentSpec.parse(agent)
    opened = open_agent(source, spec)
    job.keeps_frames(opened.interface)
    root = Location.of(out) if out else default_place("record", spec.id, source.name)
    with claim(root, "record", job, spec.id) as workspace:
        record_stage(workspace, root, opened, job.part(RecordSettings))
    return str(root)


def record_stage(
    workspace: Workspace, folder: Location, agent: Agent, settings: RecordSettings
) -> None:
    stage = Stage(folder, fingerprint(identity(agent), settings, workspace.job.seed))
    if stage.is_done():
        return
    stage.scratch.delete()
    names: list[str] = []
    returns: list[float] = []

    def named(tables: Iterable[pa.Table]) -> Iterator[tuple[pa.Table, Location]]:
        for table in tables:
            names.append(f"part-{len(names):06d}.parquet")
            totals = table.group_by("episode").aggregate([("reward", "sum")])
            returns.extend(totals["reward_sum"].to_pylist())
            yield table, stage.scratch / names[-1]

    with workspace.backend.pool() as workers, bar("Recording", settings.steps) as advance:
        tables = recording.record(agent, settings, workspace.job.seed, workers, advance)
        workspace.backend.write_parts(named(tables))
    # These would pass for rows of this recording, and no manifest names them after a crash.
    stage.adopt(names, stale=[n for n in folder.files(recursive=False) if n.startswith("part-")])
    log.info("Recorded %d episodes, with a mean return of %.1f.", len(returns), np.mean(returns))
    if not settings.noise:
        warn_if_weak(agent, np.array(returns))
