"""The progress of an audit that an earlier release stopped, as today's records have it."""

from typing import Any


def from_version_1(stored: dict[str, Any]) -> dict[str, Any]:
    """It had one condition, and its episodes didn't say whether they had failed: its tally did."""
    old = stored["progress"]
    if (tally := old["census"]["tally"]) is None:
        return stored | {"progress": {}}
    kind, limit, key = tally["criterion"]
    condition = {"return": f"return<{limit:g}", "info": f"info:{key}"}.get(kind, kind)
    policies = [
        {name: _failures(record[name]) for name in ("failures", "own")}
        | {"returns": record["returns"], "poorest": [_outcome(o, False) for o in record["poorest"]]}
        for record in tally["records"]
    ]
    failed = [set(record["failures"]["seeds"]) for record in tally["records"]]
    sample = [
        [_outcome(o, o[0] in seeds) for o, seeds in zip(row, failed, strict=True)]
        for row in old["census"]["sample"]
    ]
    tally = tally | {"failure": [[condition], "given"], "policies": policies}
    count = old["census"] | {"sample": sample, "tally": tally}
    return stored | {"progress": {"count": count}}


def _failures(failures: dict[str, Any]) -> dict[str, Any]:
    return failures | {"worst": [_outcome(outcome, True) for outcome in failures["worst"]]}


def _outcome(outcome: list[Any], failed: bool) -> list[Any]:
    seed, total, steps, ending, flagged, _, checksum, _ = outcome
    return [seed, total, steps, ending, [(flagged or steps) - 1 if failed else None], checksum]
