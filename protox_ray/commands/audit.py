"""`protox audit`: where a policy fails, alone or against another."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from protox_ray.agents.marks import warn_if_weak
from protox_ray.agents.policy import Agent
from protox_ray.agents.spec import AgentSpec
from protox_ray.audits.failures.audit import Progress, run_audit
from protox_ray.audits.failures.counting import plays_as_before
from protox_ray.audits.failures.figures import drawn_of, figures_of
from protox_ray.audits.failures.settings import AuditSettings
from protox_ray.commands.report import ensure_report
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.formats import Format, NewerFormatError
from protox_ray.loading.agents import open_agent
from protox_ray.progress import log
from protox_ray.report.audit.verdict import AUDIT_DATA
from protox_ray.report.results import REPORT_FORMAT
from protox_ray.runs.fingerprint import Fingerprint, fingerprint, identity
from protox_ray.runs.inputs import agent_files
from protox_ray.runs.plan import Plan, carry_out
from protox_ray.runs.result import Result, result_file
from protox_ray.runs.stage import Stage
from protox_ray.runs.workspace import Job, Place, Workspace
from protox_ray.storage import Location

PROGRESS_FILE = "_progress.json"
PROGRESS_FORMAT = Format("protox-audit-progress", 1)
# Progress is stored this often, unless that would take more than this share of the time.
SAVE_SECONDS, SAVE_SHARE = 1.0, 0.02


class AuditJob(AuditSettings, Job):
    pass


def audit(
    env: Any, agent: Any, *, against: Any = None, out: Place | None = None, **settings: Any
) -> Result:
    """Find where `agent` fails, and why. Episode `i` resets with `seed + i`.

    Args:
        against: Another policy, which plays from the same starts.
    """
    job, spec = AuditJob.parse(settings), EnvSpec.parse(env)
    sources = [AgentSpec.parse(agent), *([] if against is None else [AgentSpec.parse(against)])]
    agents = [open_agent(source, spec) for source in sources]
    wanted = job.part(AuditSettings)
    policies = tuple(map(identity, agents, sources))
    made_from = fingerprint(policies=policies, audit=wanted, seed=job.seed)
    work = partial(_audit, agents, sources, wanted, made_from)
    inputs = [file for source in sources for file in agent_files(source)]
    return Result(carry_out("audit", Plan(spec.id, made_from, work, spec.id, inputs), job, out))


def _audit(
    agents: Sequence[Agent],
    sources: Sequence[AgentSpec],
    settings: AuditSettings,
    made_from: Fingerprint,
    workspace: Workspace,
    stage: Stage,
) -> None:
    if not stage.is_done():
        seed, actions = workspace.job.seed, agents[0].interface.actions
        journal = _Journal(stage.folder / PROGRESS_FILE, made_from.name)
        with workspace.backend.pool() as workers:
            progress = journal.read()
            # A function may have read other weights this time, which only playing can tell.
            if not (
                made_from.is_sure or plays_as_before(agents, settings, progress.census, workers)
            ):
                log.warning("The policy or its environment has changed, so the audit starts over.")
                progress = Progress()
            elif progress.census.played:
                log.info(
                    "Going on after the %s episodes already played.", f"{progress.census.played:,}"
                )
            done = run_audit(
                agents, settings, seed, workers, progress, partial(journal.keep, progress)
            )
        warn_if_weak(agents[0], np.array([done.tally.records[0].returns.value]))
        figures = figures_of(done, actions)
        used = dict(zip(("agent", "against"), sources, strict=False))
        result = result_file(
            {"audit": figures},
            inputs=agents,
            env=agents[0].interface.spec,
            **used,
            audit=settings,
            seed=seed,
        )
        stage.commit({AUDIT_DATA: REPORT_FORMAT.dumps(drawn_of(done, actions), None)} | result)
        journal.file.delete()
    ensure_report(stage.folder)


@dataclass
class _Journal:
    """The file from which a stopped audit goes on, if it was `made_from` the same inputs."""

    file: Location
    made_from: str
    _due: float = 0.0

    def read(self) -> Progress:
        if not self.file.exists():
            return Progress()
        try:
            with failing_as(f"{self.file} is damaged"):
                stored = PROGRESS_FORMAT.loads(self.file.read(), str(self.file))
                if stored["made_from"] == self.made_from:
                    return Progress.model_validate(stored["progress"])
        except NewerFormatError:
            raise
        except ProtoxError as error:
            log.warning("The audit starts over: %s", error)
        return Progress()

    def keep(self, progress: Progress) -> None:
        if (started := time.monotonic()) < self._due:
            return
        content = {"made_from": self.made_from, "progress": progress.model_dump(mode="json")}
        self.file.write(PROGRESS_FORMAT.dumps(content, indent=None))
        self._due = started + max(SAVE_SECONDS, (time.monotonic() - started) / SAVE_SHARE)
