"""`audit --data` finds a cause that was planted in a log, and none where there is none."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import protox_ray
from protox_ray import ProtoxError
from protox_ray.audits.logs import explaining
from protox_ray.audits.logs.precursors import fit_precursor


def log(runs=240, steps=40):
    rng, row = np.random.default_rng(0), np.arange(runs * steps)
    numbers = {name: rng.random(len(row)).round(3) for name in ("heat", "load", "wind")}
    mode = rng.choice(["eco", "boost", "idle"], len(row))
    return pd.DataFrame({"episode": row // steps, "step": row % steps, "mode": mode} | numbers)


def labelled(table, cause):
    return table.assign(
        outcome=np.where(cause.groupby(table.episode).transform("any"), "burnt", "ok")
    )


def audit(table, folder, fail="outcome == burnt"):
    table.sample(frac=1, random_state=0).to_parquet(folder / "log.parquet")
    return protox_ray.audit(data=folder / "log.parquet", fail=fail, out=folder / "out", workers=0)


def bounds(rule):
    return {
        name + sign: float(cut) for name, sign, cut in re.findall(r"(\w+) ([≥≤]) ([\d.]+)", rule)
    }


def test_a_cause_that_no_single_column_shows_is_found_and_tested_on_other_runs(tmp_path):
    table = log()
    table = labelled(table, (table.heat > 0.85) & (table.load < 0.1))
    result = audit(table, tmp_path)
    figures, failures = result["audit"], (table.outcome == "burnt").sum() // 40
    assert (figures["failures"], figures["episodes"], figures["rows"]) == (failures, 240, 9600)
    (found,) = figures["rules"]
    assert bounds(found["rule"]) == pytest.approx({"heat≥": 0.85, "load≤": 0.1}, abs=0.01)
    assert found["marked"] == failures // 2
    assert found["covered"] > 0.9 * found["marked"] > 10 * found["strays"]
    assert "At some step of a failing episode" in Path(result.folder, "report.html").read_text()


def test_a_column_that_restates_the_outcome_does_not_hide_the_cause(tmp_path):
    table = log()
    table = labelled(table, (table["mode"] == "boost") & (table.wind > 0.96))
    table["qc"] = np.where(table.outcome == "ok", "shipped", "scrapped")
    table.loc[::50, "heat"] = None
    restated, cause = (found["rule"] for found in audit(table, tmp_path)["audit"]["rules"])
    assert restated.startswith("qc ")
    assert "mode = boost" in cause
    assert bounds(cause) == pytest.approx({"wind≥": 0.96}, abs=0.01)


def test_only_the_steps_before_a_failure_explain_it(tmp_path):
    table = log()
    table["fault"] = (table.load > 0.98).groupby(table.episode).shift(1, fill_value=False)
    table["smoke"] = table.fault.groupby(table.episode).cumsum() * 2.5
    during, last, earlier = audit(table, tmp_path, "fault")["audit"]["rules"]
    for found in (during, last):
        assert bounds(found["rule"]) == pytest.approx({"load≥": 0.98}, abs=0.02)
    assert (earlier["lead"], earlier["rule"]) == (10, None)


def test_where_every_run_breaks_down_its_own_earlier_steps_are_the_contrast(tmp_path):
    table = log().assign(wear=lambda t: t.step + t.wind, broke=lambda t: t.step == 39)
    during, last, _ = audit(table, tmp_path, "broke")["audit"]["rules"]
    assert (during["reason"], last["topic"]) == ("too_few", "nearing")
    assert bounds(last["rule"]) == pytest.approx({"wear≥": 37.5}, abs=1)


def test_failures_at_random_get_no_rule(tmp_path):
    table = log()
    (found,) = audit(labelled(table, table.episode % 3 == 0), tmp_path)["audit"]["rules"]
    assert (found["rule"], found["reason"]) == (None, "none_held")


def test_a_spike_survives_the_thinning_of_long_runs(tmp_path, monkeypatch):
    monkeypatch.setattr(explaining, "MAX_NUMBERS", 5000)
    table = log(80, 200)
    table.loc[(table.episode % 2 == 0) & (table.step == 77), "heat"] = 3
    (found,) = audit(labelled(table, table.heat > 2), tmp_path)["audit"]["rules"]
    assert (found["rule"], found["covered"], found["strays"]) == ("heat ≥ 2", 20, 0)


def test_two_causes_give_two_clauses_and_a_range_is_one_term():
    rows, episode = np.random.default_rng(0).integers(100, size=(6000, 3)), np.arange(6000) // 10
    cause = ((rows[:, 0] >= 40) & (rows[:, 0] <= 43)) | (rows[:, 2] >= 98)
    pattern = fit_precursor(rows.astype(float), episode, cause.reshape(-1, 10).any(axis=1))
    assert set(pattern.text(["a", "b", "c"]).split(", or ")) == {"40 ≤ a ≤ 43", "c ≥ 98"}


def test_a_log_needs_its_failure_named(tmp_path):
    with pytest.raises(ProtoxError, match="Give --fail"):
        audit(log(2, 2), tmp_path, ())
