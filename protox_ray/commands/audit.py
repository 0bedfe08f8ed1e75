"""`protox audit`: where a policy fails, alone or against another."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from protox_ray.agents.policy import Agent
from protox_ray.agents.spec import AgentSpec
from protox_ray.agents.weakness import weakness
from protox_ray.audits.failures.audit import AuditProgress, run_audit
from protox_ray.audits.failures.figures import drawn_of, figures_of
from protox_ray.audits.failures.settings import AuditSettings
from protox_ray.audits.failures.upgrade import from_version_1
from protox_ray.commands.logs import is_of_log, plan_log_audit
from protox_ray.commands.report import ensure_report
from protox_ray.envs.observations.view_functions import given_view
from protox_ray.envs.spec import EnvSpec, with_seats
from protox_ray.errors import ProtoxError
from protox_ray.formats import Format
from protox_ray.loading.agents import open_agent
from protox_ray.loading.own_names import named_like_tree
from protox_ray.report.audit.verdict import AUDIT_DATA
from protox_ray.report.common.commands import are_objects
from protox_ray.report.results import REPORT_FORMAT
from protox_ray.requirements.failure import Failure
from protox_ray.runs.fingerprint import Fingerprint, fingerprint, identity
from protox_ray.runs.inputs import agent_files
from protox_ray.runs.journal import Journal
from protox_ray.runs.plan import Plan, carry_out
from protox_ray.runs.result import Result, result_file
from protox_ray.runs.stage import Stage
from protox_ray.runs.workspace import Job, Place, Workspace
from protox_ray.trees.search.teacher import sharing_nearest, teaching

PROGRESS_FORMAT = Format("protox-audit-progress", 2, {1: from_version_1})


class AuditJob(AuditSettings, Job):
    pass


def audit(
    env: Any = None,
    agent: Any = None,
    *,
    data: Any = None,
    against: Any = None,
    out: Place | None = None,
    **settings: Any,
) -> Result:
    """Find where `agent` fails, and why. Episode `i` resets with `seed + i`.

    Args:
        data: A log, in place of `env` and `agent`.
        against: Another policy, which plays from the same starts.
    """
    env = with_seats(env, settings)
    job = AuditJob.parse(settings)
    if is_of_log("An audit", data, env, agent, against=against):
        plan = plan_log_audit(data, job.part(AuditSettings), job.seed)
        return Result(carry_out("audit", plan, job, out))
    sources = [AgentSpec.parse(agent), *([] if against is None else [AgentSpec.parse(against)])]
    spec, wanted = named_like_tree(EnvSpec.parse(env), sources), job.part(AuditSettings)
    agents = [open_agent(source, spec, job.in_process) for source in sources]
    if wanted.view is not None:
        agents = _seen_through(given_view(wanted.view), agents)
    agents = [sharing_nearest(each, agents, wanted.fail) for each in agents]
    for each in agents:
        Failure(wanted.fail).read(each.interface)  # refuses a name that isn't there
    policies = tuple(map(identity, agents, sources))
    made_from = fingerprint(policies=policies, audit=wanted, seed=job.seed)
    work = partial(_audit, agents, sources, wanted, made_from)
    inputs = [file for source in sources for file in agent_files(source)]
    return Result(carry_out("audit", Plan(spec.id, made_from, work, spec.id, inputs), job, out))


def _seen_through(view: str, agents: Sequence[Agent]) -> list[Agent]:
    """They play as ever, while conditions and rules read the view. A tree keeps one of its own."""
    if agents[0].interface.view is not None:
        raise ProtoxError("This tree has a view or a history of its own, so it takes no --view.")
    return [agent if agent.interface.view else teaching(agent, view, 0, ()) for agent in agents]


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
        journal = Journal(stage.folder, PROGRESS_FORMAT, made_from)
        with workspace.backend.pool() as workers:
            progress, is_sure = journal.read(AuditProgress), made_from.is_sure
            done = run_audit(
                agents, settings, seed, workers, progress, journal.keep, is_sure=is_sure
            )
        figures = figures_of(done, actions)
        result = result_file(
            {"audit": figures.stored()},
            inputs=[*done.cautions, *agents, *weakness(agents[0], np.array([figures.return_mean]))],
            env=agents[0].interface.spec,
            **dict(zip(("agent", "against"), sources, strict=False)),
            given_as_object=are_objects(sources[:1]),
            audit=settings,
            seed=seed,
        )
        stage.commit({AUDIT_DATA: REPORT_FORMAT.dumps(drawn_of(done, actions), None)} | result)
        journal.delete()
    ensure_report(stage.folder)
