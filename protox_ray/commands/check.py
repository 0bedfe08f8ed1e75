"""`protox check`: whether agents keep a user's rules, and which of them to ship."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from protox_ray.agents.spec import AgentSpec
from protox_ray.agents.weakness import weakness
from protox_ray.audits.checks.counting import Checker, CheckProgress, Entrant
from protox_ray.audits.checks.settings import CheckSettings
from protox_ray.commands.logs import is_of_log, plan_log_check
from protox_ray.commands.report import ensure_report
from protox_ray.envs.spec import EnvSpec, with_seats
from protox_ray.errors import ProtoxError, failing_as
from protox_ray.formats import Format
from protox_ray.loading.agents import open_agent
from protox_ray.loading.checkpoints import checkpoints_in
from protox_ray.loading.own_names import named_like_tree
from protox_ray.report.check.junit import junit_of
from protox_ray.report.common.commands import are_objects
from protox_ray.report.results import PAGE_FILE, RESULT_FILE
from protox_ray.requirements import check_rule, rules_in
from protox_ray.runs.fingerprint import Fingerprint, fingerprint, identity
from protox_ray.runs.inputs import agent_files, check_output
from protox_ray.runs.journal import Journal
from protox_ray.runs.plan import Plan, carry_out
from protox_ray.runs.result import Result, result_file
from protox_ray.runs.stage import Stage
from protox_ray.runs.workspace import Job, Place, Workspace
from protox_ray.storage import Location
from protox_ray.trees.search.teacher import sharing_nearest

PROGRESS_FORMAT = Format("protox-check-progress", 1)
MAX_RULES_BYTES = 256 * 1024


class CheckJob(CheckSettings, Job):
    """Where more rules are read from, and where the outcome goes for CI.

    Attributes:
        rules: A file with a rule to a line.
        junit: A file to write.
    """

    rules: str | None = None
    junit: str | None = None


def check(
    env: Any = None,
    agent: Any = None,
    *,
    data: Any = None,
    baseline: Any = None,
    out: Place | None = None,
    **settings: Any,
) -> Result:
    """Check that `agent` keeps the rules in `require`. Episode `i` resets with `seed + i`.

    Args:
        agent: May also be a folder of checkpoints, or a list. They are ranked, best first.
        data: A log, in place of `env` and `agent`.
        baseline: An agent whose return the others must not fall short of.

    Returns:
        Under `check`, a list with an entry for each agent, which says whether it `passes`.
    """
    env = with_seats(env, settings)
    job = CheckJob.parse(settings)
    wanted = job.part(CheckSettings).replace(require=[*job.require, *_rules_of(job.rules)])
    read = [Location.of(job.rules)] if job.rules else []
    if is_of_log("A check", data, env, agent, baseline=baseline, seed=settings.get("seed")):
        plan = plan_log_check(data, wanted)
    else:
        plan = _plan(EnvSpec.parse(env), agent, baseline, wanted, job)
    plan = replace(plan, inputs=[*plan.inputs, *read])
    if job.junit:
        ours = [Location.of(out) / name for name in (RESULT_FILE, PAGE_FILE)] if out else []
        check_output(Location.of(job.junit), [*plan.inputs, *ours])
    result = Result(carry_out("check", plan, job, out))
    if job.junit:
        Location.of(job.junit).write(junit_of(result))
    return result


def _plan(spec: EnvSpec, agent: Any, baseline: Any, wanted: CheckSettings, job: CheckJob) -> Plan:
    given = agent if isinstance(agent, list | tuple) else [agent]
    sources = [found for each in given for found in checkpoints_in(AgentSpec.parse(each))]
    if not sources:
        raise ProtoxError("There is no agent to check. Give --agent.")
    if not (wanted.require or baseline is not None or len(sources) > 1):
        raise ProtoxError(
            "There is nothing to check. Give a rule, as in --require 'never terminated', "
            "or --rules FILE, or --baseline."
        )
    if wanted.prove and not wanted.require:
        raise ProtoxError("There is no rule to prove. Give --require or --rules.")
    spec = named_like_tree(spec, sources)
    compared = [] if baseline is None else [AgentSpec.parse(baseline)]
    agents = [open_agent(source, spec, job.in_process) for source in (*sources, *compared)]
    # An error couldn't reach a network through features that it doesn't read.
    lenders = [] if wanted.error else agents
    entrants = [
        Entrant.of(name, sharing_nearest(each, lenders, wanted.require), wanted)
        for name, each in zip(_names_of(sources), agents, strict=False)
    ]
    named = {entrant.name: source for entrant, source in zip(entrants, sources, strict=True)}
    used: dict[str, Any] = {"env": spec, "given_as_object": are_objects(sources)}
    other = None
    for source in compared:
        used["baseline"] = source
        other = Entrant.of(source.name, agents[-1], CheckSettings(error=wanted.error))
        sources.append(source)
    players = [*entrants, *filter(None, [other])]
    policies = tuple(identity(p.agent, source) for p, source in zip(players, sources, strict=True))
    names = [[player.name for player in entrants], other and other.name]
    made_from = fingerprint(policies=policies, names=names, check=wanted, seed=job.seed)
    inputs = [file for source in sources for file in agent_files(source)]
    work = partial(_check, entrants, other, wanted, made_from, named, used)
    return Plan(spec.id, made_from, work, spec.id, inputs)


def _rules_of(file: str | None) -> list[str]:
    if file is None:
        return []
    with (
        failing_as(f"Can't read the rules in {file}"),
        Path(file).expanduser().open("rb") as stream,
    ):
        if len(content := stream.read(MAX_RULES_BYTES + 1)) > MAX_RULES_BYTES:
            raise ProtoxError(f"{file} is over {MAX_RULES_BYTES // 1024} KiB, too large for rules.")
        rules = [check_rule(text) for text in rules_in(content.decode())]
    if not rules:
        raise ProtoxError(f"{file} has no rules. Write one to a line.")
    return rules


def _names_of(sources: Sequence[AgentSpec]) -> list[str]:
    """As the user gave them, and numbered where that doesn't tell them apart."""
    names = [source.name for source in sources]
    return [
        f"{name} #{names[: place + 1].count(name)}" if names.count(name) > 1 else name
        for place, name in enumerate(names)
    ]


def _check(
    entrants: Sequence[Entrant],
    baseline: Entrant | None,
    settings: CheckSettings,
    made_from: Fingerprint,
    named: dict[str, AgentSpec],
    used: dict[str, Any],
    workspace: Workspace,
    stage: Stage,
) -> None:
    if not stage.is_done():
        seed, journal = workspace.job.seed, Journal(stage.folder, PROGRESS_FORMAT, made_from)
        with workspace.backend.pool() as workers:
            progress = journal.read(CheckProgress)
            checker = Checker(entrants, baseline, settings, seed, workers, progress, journal.keep)
            checks = checker.finish(made_from.is_sure)
        cautions = checker.taker.check_seen() if checker.progress.episodes else []
        figures = {
            "check": [each.stored() for each in checks],
            "env_steps": checker.progress.census.steps,
        }
        inputs = [
            *cautions,
            *_cautions_of([*entrants, *filter(None, [baseline])], checker.progress),
        ]
        ranked = [named[each.agent] for each in checks]
        used = used | ({"agents": ranked} if len(ranked) > 1 else {"agent": ranked[0]})
        stage.commit(result_file(figures, inputs=inputs, **used, check=settings, seed=seed))
        journal.delete()
    ensure_report(stage.folder)


def _cautions_of(players: Sequence[Entrant], progress: CheckProgress) -> Iterator[str]:
    """What is said of one agent among several is said with its name."""
    for (name, agent, *_), count in zip(players, progress.policies, strict=True):
        yield from agent.interface.cautions
        weak = weakness(agent, np.array(count.returns)) if count.returns else ()
        for caution in (*agent.cautions, *weak):
            yield f"{name}: {caution}" if len(players) > 1 else caution
