"""Trees, recordings, audits and checks of games. The unit is the game, and a seat is named."""

import json

import pyarrow.parquet as pq
import pytest

import protox_ray
from protox_ray import ProtoxError
from protox_ray.trees.play.viewing import with_earlier_steps
from tests.envs.teams.games import Gifts, Shifts, act, lazy, mean_returns
from tests.toys import QUICK

GAMES = "tests.envs.teams.games"
QUITTING = {"id": Gifts, "args": {"quits": True}}


def generous(seen):
    return 2 * int(seen[2] > 0)


def test_a_tree_is_judged_in_all_its_seats_and_its_replay_follows_one(tmp_path):
    result = protox_ray.fit_tree(Gifts, generous, out=tmp_path, depth=1, **QUICK)
    assert result["tree"]["fidelity"] > 0.9
    games = result["tree"]["episodes"]
    assert (result["tree"]["fidelity_episodes"], result["tree"]["fidelity_steps"]) == (
        games,
        7 * games,
    )
    assert "It follows the seat <b>a</b>" in (tmp_path / "report.html").read_text()
    tree = protox_ray.load_policy(tmp_path)
    wanted = mean_returns(Gifts(), range(5), lambda seat: lambda seen: int(tree.act([seen])[0]))
    played = protox_ray.evaluate(Gifts, tmp_path, episodes=5, workers=0)
    assert played["returns"] == pytest.approx(wanted)


def test_a_tree_is_redone_when_the_others_change(tmp_path):
    def player(action):
        return lambda seen: action

    fit = {"out": tmp_path, "depth": 1, "seats": "b", **QUICK}
    results = (protox_ray.fit_tree(Gifts, generous, others=player(n), **fit) for n in (1, 2))
    assert [result["agent"]["return_mean"] for result in results] == [5, 10]


def test_a_recording_has_an_episode_for_each_game_and_a_history_for_each_seat(tmp_path):
    folder = protox_ray.record(Gifts, lambda seen: 1, seeds=[0, 1], out=tmp_path, workers=0)
    table = pq.read_table(next(tmp_path.glob("part-*.parquet"))).to_pydict()
    assert table["seat"] == list("abcabca") * 2
    assert table["seat_reward"][:7] == [2, 3, 4, 2, 2, 1, 0]
    assert sum(table["reward"][:7]) == pytest.approx(14 / 3)
    recalled = with_earlier_steps(protox_ray.load_trajectories(folder), 1)
    assert recalled.observation[:, 3].tolist() == [0, 1, 2, 0, 1, 2, 3] * 2


def test_a_game_that_gives_the_agent_no_turn_still_counts(tmp_path):
    result = protox_ray.evaluate(QUITTING, act, seats="b", episodes=4, workers=0)
    assert result["lengths"] == [2, 0, 2, 2]
    assert result["returns"] == mean_returns(Gifts(True), range(4), lambda seat: act, ["b"])
    fitted = protox_ray.fit_tree(
        QUITTING, generous, seats="b", out=tmp_path / "a", depth=1, **QUICK
    )
    assert fitted["tree"]["fidelity_episodes"] < fitted["tree"]["episodes"]
    folder = protox_ray.record(QUITTING, act, seats="b", steps=20, out=tmp_path / "b", workers=0)
    assert len(protox_ray.load_trajectories(folder)) == 20
    with pytest.raises(ProtoxError, match=r"before any of the agent's seats joined it.* seed 0"):
        protox_ray.evaluate(Shifts, act, seats="late", workers=0)


def test_the_command_line_takes_seats_and_others(protox):
    flags = "--seats", "a", "--others", f"{{b: '{GAMES}:lazy', c: '{GAMES}:act'}}", "--workers", 0
    game = "--env", f"{GAMES}:Gifts", "--agent", f"{GAMES}:act", "--episodes", 3, "--json"
    wanted = mean_returns(Gifts(), range(3), lambda seat: lazy if seat == "b" else act, ["a"])
    assert json.loads(protox("evaluate", *game, *flags).out)["returns"] == wanted
    assert "we train only one" in protox("train", "--env", f"{GAMES}:Gifts", "--workers", 0).err


def requirement(env, rule, agent=lazy, **settings):
    result = protox_ray.check(env, agent, require=[rule], episodes=6, workers=0, **settings)
    return result["check"][0]["requirements"][0]


@pytest.mark.parametrize(
    ("env", "rule", "violations", "seat", "step"),
    [
        (Shifts, "never terminated", 6, "early", 1),
        (Shifts, "never x[1] == 3 and step == 1", 3, "late", 1),
        (Shifts, "never x[1] == 1 and x[0] == 2", 6, "early", 2),  # its last state
        (Shifts, "never info.seat == 'steady' and reward > 3", 6, "steady", 1),
        (Shifts, "eventually x[0] == 5", 6, "early", 1),
        (Shifts, "return > 7.6", 3, "early", 1),  # (3 + 12) / 2 without `late`, and 8 with it
        (Gifts, "never reward == 6", 6, "c", 0),
    ],
)
def test_a_check_counts_games_and_names_the_seat(env, rule, violations, seat, step):
    found = requirement(env, rule)
    assert (found["episodes"], found["violations"]) == (6, violations)
    assert (found["example"]["seat"], found["example"]["step"]) == (seat, step)


def test_a_check_judges_the_return_of_a_game_with_no_turn():
    assert requirement(QUITTING, "return > 1", seats="b")["violations"] == 2


def test_an_audit_names_the_seat_and_rescues_it_by_that_seats_own_step(tmp_path):
    fail = "x[1] == 2 and step == 1 and action == 2"
    result = protox_ray.audit(Gifts, lazy, fail=[fail], episodes=4, out=tmp_path, workers=0)
    audit, page = result["audit"], (tmp_path / "report.html").read_text()
    assert (audit["episodes"], audit["failures"]) == (4, 4)
    assert {episode["seat"] for episode in audit["worst"]} == {"b"}
    case = audit["decisive"][0]
    assert (case["followed"], case["failed_after"], case["rescue"]["step"]) == ("b", 2, 1)
    assert "At step 1 of the seat b" in page
    assert "<td>seat b</td>" in page
    assert "following the seat b" in page
    film = json.loads((tmp_path / "report" / "audit.json").read_text())["films"][0]
    assert (film["failure"]["actions"], film["rescue"]["actions"]) == ([2, 2], [2, 0])
    assert sum(film["failure"]["rewards"]) == pytest.approx(case["return"], abs=1e-4)


def test_a_stress_test_changes_each_seats_own_actions(tmp_path):
    """Only the first of the 7 turns gives nothing. Held by a long delay, it spoils its seat's 3."""
    limits = {"workers": 0, "max_env_steps": 20_000}
    result = protox_ray.stress(Gifts, lambda seen: 2 * int(seen[0] > 0), out=tmp_path, **limits)
    (delay,) = (limit for limit in result["stress"]["limits"] if limit["what"] == "delay")
    returns = [point["return_mean"] for point in delay["curve"]]
    assert (max(returns), min(returns)) == pytest.approx((6 * 4 / 3, 4 * 4 / 3))


@pytest.mark.slow
def test_real_workers_play_the_games_that_this_process_does(cluster):
    seats = {"seats": "a", "others": {"b": generous, "c": "random"}, "episodes": 25}
    here, there = (protox_ray.evaluate(Gifts, generous, workers=n, **seats) for n in (0, 2))
    assert here["returns"] == there["returns"]
    assert len(set(here["returns"])) > 1
