"""An audit of a log: how many of its episodes fail, and what precedes that."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

from protox_ray.audits.failures.findings import Finding
from protox_ray.audits.failures.tally import WORST
from protox_ray.audits.logs.explaining import Explainer
from protox_ray.audits.logs.judging import StepReader, keys_read, mean_return
from protox_ray.data.logs.log import Log, Stream
from protox_ray.formats import Record
from protox_ray.intervals import upper_bound95
from protox_ray.requirements import Condition


class FailedEpisode(Record):
    """`step` is the first that met a condition of failure."""

    episode: int | str
    total: float | None = Field(alias="return")
    steps: int
    step: int


class LogAuditFigures(Record):
    """The section `audit`, for a log. `worst` has the lowest returns among the failures."""

    fail: str
    episodes: int
    rows: int
    failures: int
    failure_rate: float
    failure_rate_upper95: float
    return_mean: float | None
    return_ci95: float | None
    worst: list[FailedEpisode]
    rules: list[Finding]

    def stored(self, **options: Any) -> dict[str, Any]:
        return super().stored(exclude={"rules": {"__all__": {"plot"}}}, **options)


def audit_log(
    log: Log, conditions: Sequence[Condition], stream: Stream, seed: int
) -> tuple[LogAuditFigures, list[str]]:
    """The figures and cautions. An episode fails at the first step that meets a condition."""
    reader = StepReader(log, conditions)
    ids, columns = list[int | str](), []
    with log.opened(dict.fromkeys([*reader.keys, *log.inputs.values()]), stream) as batches:
        for batch in batches:
            steps = reader.steps(batch)
            moment = batch.first(np.any([condition.met(steps) for condition in conditions], axis=0))
            step = batch.step[batch.starts + np.minimum(moment, batch.lengths - 1)]
            ids += batch.ids
            columns.append((batch.lengths, moment, step, reader.returns(batch)))
        cautions = [*log.cautions, *batches.cautions, *reader.cautions()]
        lengths, moments, first_steps, returns = map(np.concatenate, zip(*columns, strict=True))
        defining = [key for condition in conditions for key in keys_read(condition)]
        rules = Explainer(log, batches, lengths, moments, defining, seed).findings()
    failing = np.flatnonzero(moments < lengths)
    worst = [
        FailedEpisode(
            episode=ids[at],
            total=returns[at] if np.isfinite(returns[at]) else None,
            steps=lengths[at],
            step=first_steps[at],
        )
        for at in failing[np.argsort(returns[failing], kind="stable")[:WORST]]
    ]
    figures = LogAuditFigures(
        fail=" or ".join(map(str, conditions)),
        episodes=len(ids),
        rows=reader.rows,
        failures=len(failing),
        failure_rate=len(failing) / len(ids),
        failure_rate_upper95=upper_bound95(len(failing), len(ids)),
        worst=worst,
        rules=rules,
        **mean_return(returns),
    )
    return figures, [*cautions, *(log.left_out if rules else ())]
