"""`check --data` counts what a plain loop over the log's runs does."""

import numpy as np
import pandas as pd
import pytest

import protox_ray
from protox_ray import ProtoxError
from protox_ray.data.logs import spool
from tests.data import demonstrations as d

RUNS, STEPS = 60, 20
RULES = {
    "never Level < 0.02 and action == drain": lambda r: (
        (r.Level < 0.02) & (r.action == "drain")
    ).any(),
    "always level < 0.99 or step < 10 in 20%": lambda r: (r.Level[10:] >= 0.99).any(),
    "eventually level > 0.97 in 99%": lambda r: not (r.Level > 0.97).any(),
    "return >= 9": lambda r: r.reward.sum() < 9,
}


def log():
    rng, row = np.random.default_rng(0), np.arange(RUNS * STEPS)
    return pd.DataFrame(
        {
            "run_id": [f"r{run}" for run in row // STEPS],
            "timestamp": pd.Timestamp("2026-01-01") + pd.to_timedelta(row % STEPS, "h"),
            "Level": rng.random(len(row)).round(4),
            "action": rng.choice(["fill", "drain"], len(row)),
            "reward": rng.random(len(row)).round(2),
        }
    )


def check(data, *rules, **settings):
    result = protox_ray.check(data=data, require=rules, **{"workers": 0} | settings)
    return result["check"][0]["requirements"], result["cautions"]


def saved(table, folder, files=1, suffix="csv"):
    folder.mkdir(exist_ok=True)
    for number, rows in enumerate(np.array_split(np.arange(len(table)), files)):
        getattr(table.iloc[rows], f"to_{suffix}")(folder / f"{number}.{suffix}", index=False)
    return folder


ENDED = np.arange(RUNS * STEPS) % STEPS == STEPS - 1
LAYOUTS = {
    "run after run": lambda t: t,
    "shuffled": lambda t: t.sample(frac=1, random_state=0),
    "interleaved": lambda t: t.sort_values("timestamp", kind="stable").drop(columns="timestamp"),
    "by flags": lambda t: t.drop(columns="run_id").assign(done=ENDED),
    "by steps": lambda t: t.drop(columns="run_id").assign(step=t.index % STEPS),
    "in lanes": lambda t: (
        t.assign(env=t.index // (10 * STEPS), done=ENDED)
        .iloc[np.argsort(t.index % (10 * STEPS), kind="stable")]
        .drop(columns="run_id")
    ),
}


@pytest.mark.parametrize(
    ("layout", "suffix"), [*((layout, "csv") for layout in LAYOUTS), ("shuffled", "parquet")]
)
def test_the_counts_are_a_plain_loops_however_the_runs_lie(tmp_path, monkeypatch, layout, suffix):
    monkeypatch.setattr(spool, "BATCH_NUMBERS", 500)
    runs = [run.reset_index() for _, run in log().groupby("run_id")]
    checked, _ = check(saved(LAYOUTS[layout](log()), tmp_path / "log", 7, suffix), *RULES)
    expected = [sum(map(breaks, runs)) for breaks in RULES.values()]
    assert [(rule["violations"], rule["episodes"]) for rule in checked] == [
        (n, RUNS) for n in expected
    ]
    assert all(0 < count < RUNS for count in expected)
    assert [rule["status"] for rule in checked] == ["broken", "held", "broken", "broken"]


def test_the_example_is_a_row_of_the_log_and_the_exit_status_gates(protox, tmp_path):
    table, command = log(), ("check", "--workers", 0, "--data", saved(log(), tmp_path / "log"))
    row = table[(table.Level < 0.02) & (table.action == "drain")].iloc[0]
    broken = protox(*command, "--require", next(iter(RULES)), "--junit", tmp_path / "ci.xml")
    said = f"In episode {row.run_id}, at step {row.name % STEPS}: Level is {row.Level}"
    assert (broken.status, said in broken.out) == (1, True)
    assert said in (tmp_path / "ci.xml").read_text()
    assert (
        protox(*command, "--require", "never level > 1", "--require", "mean return > 1").status == 0
    )


def test_an_empty_cell_meets_no_test_and_a_nan_counts_against_the_rule(tmp_path):
    (tmp_path / "a.csv").write_text("episode,heat,fault\n0,1,\n1,,\n2,nan,\n3,99,3\n")
    (heat, fault), cautions = check(tmp_path / "a.csv", "never heat > 90", "never fault == 3")
    assert (heat["violations"], fault["violations"]) == (2, 1)
    assert "heat is empty in 1 of 4 rows" in cautions[0]


def test_a_rule_doesnt_hold_where_the_number_that_could_break_it_is_missing(tmp_path):
    (tmp_path / "a.csv").write_text("episode,heat,load,fault\n0,1,9,\n1,,9,2\n2,,0,\n")
    rules = "never heat > 90 and load > 5", "never heat > 90 and load > 50"
    checked, _ = check(tmp_path / "a.csv", *rules, "never fault and fault == 3")
    assert [(rule["status"], rule["cut"]) for rule in checked] == [
        ("undecided", 1),
        ("held", 0),
        ("held", 0),
    ]


def test_a_float32_is_compared_as_one(tmp_path):
    table = pd.DataFrame({"episode": [0], "x": np.float32([0.4])})
    assert (
        check(saved(table, tmp_path / "log", 1, "parquet"), "never x > 0.4")[0][0]["violations"]
        == 0
    )


@pytest.mark.parametrize(
    "write", [d.as_npz, d.as_d4rl, d.as_minari, d.as_our_parquet, d.as_plain_parquet]
)
def test_any_trajectories_are_a_log(tmp_path, write):
    shown = d.numbers()
    names = {"feature_names": ["a", "b", "c"], "action_names": ["left", "stay", "right"]}
    data = {"source": write(shown, tmp_path)} | names
    (rule,), _ = check(data, "never a > 1.5 and action == right and step > 5")
    met = (shown.observation[:, 0] > 1.5) & (shown.action == 2) & (shown.step > 5)
    assert rule["violations"] == len(set(shown.episode[met])) > 0
    example = rule["example"]
    assert example["step"] == shown.step[met & (shown.episode == example["episode"])][0]
    assert (example["action"], example["action_name"]) == (2, "right")


def test_an_archives_other_arrays_are_columns(tmp_path):
    ends = np.arange(6) % 2 == 1
    source = d.save_npz(
        tmp_path, obs=np.ones(6), acts=1 * ends, rewards=np.arange(6), terminals=ends
    )
    checked, _ = check(source, "return > 4", "never terminated")
    assert [rule["violations"] for rule in checked] == [1, 3]


def test_a_column_of_any_name_or_the_files_may_tell_the_runs(tmp_path):
    folder = saved(pd.DataFrame({"trip": [0, 0, 1, 1, 1, 1], "x": range(6)}), tmp_path / "log", 3)
    with pytest.raises(ProtoxError, match=r"Nothing tells the runs.*episode_column=file"):
        check(folder, "never x > 2")
    for column, counts in (("trip", (1, 2)), ("file", (2, 3))):
        (rule,), _ = check({"source": folder, "episode_column": column}, "never x > 2")
        assert (rule["violations"], rule["episodes"]) == counts


def test_the_limit_on_demonstrations_does_not_apply_and_a_changed_log_is_read_again(
    tmp_path, monkeypatch
):
    monkeypatch.setattr("protox_ray.data.load.MAX_TABLE_BYTES", 10)
    for x in (0, 1):
        (tmp_path / "a.csv").write_text(f"episode,x\n0,{x}\n")
        assert (
            check(tmp_path / "a.csv", "never x > 0", out=tmp_path / "out")[0][0]["violations"] == x
        )


@pytest.mark.parametrize(
    ("rule", "settings", "message"),
    [
        ("never levl > 1", {}, "Did you mean"),
        ("never action == drian", {}, "Did you mean 'drain'"),
        ("never terminated", {}, "Nothing is called 'terminated'"),
        ("never level > 1", {"episodes": 5}, "'episodes' needs --env"),
        ("never level > 1", {"baseline": "a.zip"}, "--baseline needs --env"),
        ("never level > 1", {"env": "CartPole-v1"}, "or --data in place of both"),
    ],
)
def test_a_mistake_is_refused(tmp_path, rule, settings, message):
    with pytest.raises(ProtoxError, match=message):
        check(saved(log(), tmp_path / "log"), rule, **settings)


def test_flags_in_a_log_that_runs_backwards_are_refused(tmp_path):
    with pytest.raises(ProtoxError, match="isn't in the order of its timestamp"):
        check(saved(LAYOUTS["by flags"](log())[::-1], tmp_path / "log"), "never level > 1")


@pytest.mark.slow
def test_ray_data_gives_the_same_result_and_the_same_refusal(tmp_path, cluster):
    folder = saved(LAYOUTS["shuffled"](log()), tmp_path / "log", 3)
    here, on_ray = (check(folder, *RULES, workers=n, out=tmp_path / str(n)) for n in (0, 2))
    assert here == on_ray
    log().assign(Level="high").to_csv(folder / "9.csv", index=False)
    with pytest.raises(ProtoxError, match=r"9.csv, row 2, column 'level': 'high' isn't a number"):
        check(folder, *RULES, workers=2)


def test_a_word_matches_in_either_unicode_form(tmp_path):
    table = pd.DataFrame({"run_id": [0, 1], "mode": ["arre\u0302t", "ok"]})
    (rule,), _ = check(saved(table, tmp_path), "never mode == arr\u00eat")
    assert rule["violations"] == 1


def test_a_seed_is_refused_since_a_count_draws_nothing(tmp_path):
    with pytest.raises(ProtoxError, match="--seed needs --env and --agent, not --data"):
        check(saved(log(), tmp_path), "never level > 1", seed=3)
