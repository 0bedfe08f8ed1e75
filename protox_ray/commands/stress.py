"""`protox stress`: how much change a policy stands, alone or beside another."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from protox_ray.agents.spec import AgentSpec
from protox_ray.agents.weakness import weakness
from protox_ray.audits.limits.axes import argument_axis
from protox_ray.audits.limits.breaking import Breaking
from protox_ray.audits.limits.figures import figures_of
from protox_ray.audits.limits.replays import replays_of
from protox_ray.audits.limits.settings import Span, StressSettings
from protox_ray.audits.limits.stress import StressTest
from protox_ray.audits.limits.trials import StressProgress
from protox_ray.commands.report import ensure_report
from protox_ray.envs.spec import EnvSpec, with_seats
from protox_ray.formats import Format
from protox_ray.loading.agents import open_agent
from protox_ray.loading.own_names import named_like_tree
from protox_ray.report.common.commands import are_objects
from protox_ray.report.results import REPORT_FORMAT
from protox_ray.report.stress.verdict import STRESS_DATA
from protox_ray.runs.fingerprint import Fingerprint, fingerprint, identity
from protox_ray.runs.inputs import agent_files
from protox_ray.runs.journal import Journal
from protox_ray.runs.plan import Plan, carry_out
from protox_ray.runs.result import Result, result_file
from protox_ray.runs.stage import Stage
from protox_ray.runs.workspace import Job, Place, Workspace

PROGRESS_FORMAT = Format("protox-stress-progress", 1)


class StressJob(StressSettings, Job):
    pass


def stress(
    env: Any, agent: Any, *, against: Any = None, out: Place | None = None, **settings: Any
) -> Result:
    """Find how much change `agent` stands, and which features it needs.

    At each size of a change, episode `i` resets with `seed + i`.

    Args:
        against: Another policy, whose limits are set beside the agent's.
    """
    env = with_seats(env, settings)
    job = StressJob.parse(settings)
    sources = [AgentSpec.parse(agent), *([] if against is None else [AgentSpec.parse(against)])]
    spec, wanted = named_like_tree(EnvSpec.parse(env), sources), job.part(StressSettings)
    agents = [open_agent(source, spec, job.in_process) for source in sources]
    breakings = [Breaking.of(each.interface, wanted) for each in agents]
    arguments = [argument_axis(agents[0].interface, Span.read(text)) for text in wanted.vary]
    test = StressTest(agents, breakings, arguments, job.seed, wanted.max_env_steps)
    policies = tuple(map(identity, agents, sources))
    made_from = fingerprint(policies=policies, stress=wanted, seed=job.seed)
    work = partial(_stress, test, sources, wanted, made_from)
    inputs = [file for source in sources for file in agent_files(source)]
    return Result(carry_out("stress", Plan(spec.id, made_from, work, spec.id, inputs), job, out))


def _stress(
    test: StressTest,
    sources: Sequence[AgentSpec],
    settings: StressSettings,
    made_from: Fingerprint,
    workspace: Workspace,
    stage: Stage,
) -> None:
    if not stage.is_done():
        journal, agent = Journal(stage.folder, PROGRESS_FORMAT, made_from), test.agents[0]
        with workspace.backend.pool() as workers:
            test.run(workers, journal.read(StressProgress), journal.keep, made_from.is_sure)
            progress, conditions = (
                test.trials.progress,
                (e.condition for e in test.breakings[0].events),
            )
            unseen = [
                text for c in conditions for text in c.check_seen(progress.seen, progress.keys)
            ]
            films = replays_of(test)
        figures = figures_of(test)
        result = result_file(
            {"stress": figures.stored()},
            inputs=[*unseen, *test.agents, *weakness(agent, np.array([figures.return_mean]))],
            env=agent.interface.spec,
            **dict(zip(("agent", "against"), sources, strict=False)),
            given_as_object=are_objects(sources[:1]),
            stress=settings,
            seed=test.seed,
        )
        actions = agent.interface.actions.model_dump(mode="json", exclude_none=True)
        drawn = REPORT_FORMAT.dumps({"actions": actions, "films": films}, None)
        stage.commit({STRESS_DATA: drawn} | result)
        journal.delete()
    ensure_report(stage.folder)
