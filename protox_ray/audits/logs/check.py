"""A check of a log: each rule is counted in all of its episodes."""

from collections.abc import Sequence
from math import isfinite

import numpy as np

from protox_ray.audits.checks.counting import RuleCount, rule_check
from protox_ray.audits.checks.figures import AgentCheck, Example
from protox_ray.audits.logs.judging import StepReader, keys_read, mean_return
from protox_ray.data.logs.log import EMPTY, Batch, Key, Log, Stream
from protox_ray.requirements import Rule


def check_log(log: Log, rules: Sequence[Rule], stream: Stream) -> tuple[AgentCheck, list[str]]:
    """How the agent that wrote the log came out, and the cautions."""
    reader = StepReader(log, [rule.condition for rule in rules])
    counts, totals = [RuleCount() for _ in rules], []
    acted = [key for key in log.inputs.values() if key[0] == "actions" or key[1] == "action"]
    with log.opened(dict.fromkeys([*reader.keys, *acted]), stream) as batches:
        for batch in batches:
            steps = reader.steps(batch)
            totals.append(reader.returns(batch))
            for rule, count in zip(rules, counts, strict=True):
                moments = batch.first(rule.decides(steps))
                broken = np.flatnonzero(rule.broken(moments < batch.lengths))
                count.violations += len(broken)
                # An episode that a missing number could have broken is no evidence for the rule.
                at_worst = batch.first(rule.decides(steps, open_gaps=True)) < batch.lengths
                count.cut += len(np.setdiff1d(np.flatnonzero(rule.broken(at_worst)), broken))
                if len(broken) and count.example is None:
                    at = broken[0]
                    row = batch.starts[at] + min(moments[at], batch.lengths[at] - 1)
                    count.example = _example(log, rule, acted, batch, at, row, totals[-1][at])
    returns = np.concatenate(totals)
    checks = [
        rule_check(rule, count, returns, fixed=True)
        for rule, count in zip(rules, counts, strict=True)
    ]
    check = AgentCheck(
        agent=log.source,
        passes=all(rule.passes for rule in checks),
        requirements=checks,
        episodes=len(returns),
        **mean_return(returns),
    )
    return check, [*log.cautions, *batches.cautions, *reader.cautions()]


def _example(
    log: Log, rule: Rule, acted: Sequence[Key], batch: Batch, episode: int, row: int, total: float
) -> Example:
    """A log's other columns aren't read, so it has those of the rule and no `state`."""

    def value(key: Key) -> float | str | None:
        number = float(batch.values[key][row])
        if number == EMPTY or not isfinite(number):
            return None
        return batch.words[key][int(number)] if key in batch.words else number

    taken = list(map(value, acted))
    name = ", ".join(f"{part:g}" if isinstance(part, float) else str(part) for part in taken)
    action = taken[0] if len(taken) == 1 and not (log.actions and log.actions.shape) else taken
    if log.actions and None not in taken:
        action = np.array(action, int if log.actions.discrete else float).tolist()
        name = log.actions.describe(action)
    names = {key: name for name, key in log.inputs.items()}
    read = [key for key in keys_read(rule.condition) if key not in acted]
    return Example(
        seed=None,
        episode=batch.ids[episode],
        step=batch.step[row],
        state=None,
        action=action if acted else None,
        action_name=name or None,
        values={names.get(key, str(key[1])): value(key) for key in read},
        total=total if isfinite(total) else None,
    )
