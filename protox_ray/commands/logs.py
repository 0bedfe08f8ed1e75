"""`protox check --data` and `protox audit --data`: the plans for a log, in place of play."""

from collections.abc import Callable
from typing import Any

from protox_ray.audits.checks.settings import CheckSettings
from protox_ray.audits.failures.settings import AuditSettings
from protox_ray.audits.logs.audit import audit_log
from protox_ray.audits.logs.check import check_log
from protox_ray.audits.logs.judging import names_of
from protox_ray.commands.report import ensure_report
from protox_ray.data.load import open_log
from protox_ray.data.logs.log import Log, Stream
from protox_ray.data.spec import DataSpec
from protox_ray.errors import ProtoxError
from protox_ray.report.audit.verdict import AUDIT_DATA
from protox_ray.report.results import REPORT_FORMAT
from protox_ray.requirements import read_condition, read_rule
from protox_ray.runs.fingerprint import fingerprint
from protox_ray.runs.plan import Plan
from protox_ray.runs.result import result_file
from protox_ray.runs.stage import Stage
from protox_ray.runs.workspace import Workspace
from protox_ray.settings import Settings


def is_of_log(what: str, data: Any, env: Any, agent: Any, **played: Any) -> bool:
    """Whether a command is given a log. Refuses one beside anything that would be `played`."""
    if (env is None, agent is None) != (data is not None,) * 2:
        raise ProtoxError(f"{what} needs either --env and --agent, or --data in place of both.")
    for flag, given in played.items():
        if data is not None and given is not None:
            raise ProtoxError(f"--{flag} needs --env and --agent, not --data.")
    return data is not None


def plan_log_check(data: Any, settings: CheckSettings) -> Plan:
    spec = _spec_for(data, settings, "require")
    log = open_log(spec)
    rules = [read_rule(text, names_of(log)) for text in settings.require]

    def files(stream: Stream) -> dict[str, bytes]:
        check, cautions = check_log(log, rules, stream)
        return result_file({"check": [check.stored()]}, inputs=cautions, data=spec, check=settings)

    return _plan(log, spec, files, check=settings)


def plan_log_audit(data: Any, settings: AuditSettings, seed: int) -> Plan:
    spec = _spec_for(data, settings, "fail")
    log = open_log(spec)
    conditions = [read_condition(text, names_of(log)) for text in settings.fail]

    def files(stream: Stream) -> dict[str, bytes]:
        figures, cautions = audit_log(log, conditions, stream, seed)
        used = {"data": spec, "audit": {"fail": settings.fail}, "seed": seed}
        plots = {"plots": [rule.plot and rule.plot.model_dump() for rule in figures.rules]}
        result = result_file({"audit": figures.stored()}, inputs=cautions, **used)
        return result | {AUDIT_DATA: REPORT_FORMAT.dumps(plots, None)}

    return _plan(log, spec, files, audit=settings, seed=seed)


def _spec_for(data: Any, settings: Settings, needed: str) -> DataSpec:
    """A log takes one setting. The others are about play."""
    if others := sorted(settings.changed().keys() - {needed}):
        raise ProtoxError(f"The setting {others[0]!r} needs --env and --agent, not --data.")
    if not getattr(settings, needed):
        raise ProtoxError(f"A log doesn't say what is asked of it. Give --{needed}.")
    return DataSpec.parse(data)


def _plan(
    log: Log,
    spec: DataSpec,
    files: Callable[[Stream], dict[str, bytes]],
    **settings: Any,
) -> Plan:
    def work(workspace: Workspace, stage: Stage) -> None:
        if not stage.is_done():
            stage.commit(files(workspace.backend.stream))
        ensure_report(stage.folder)

    made_from = fingerprint(log=log.digest(), reading=spec, **settings)
    return Plan(spec.source, made_from, work, inputs=log.files)
