"""Which of a table's columns are features, and what the others are."""

import io
import json
import unicodedata

import numpy as np
import pandas as pd
import pytest

from protox_ray import ProtoxError, load_trajectories


def names(data):
    return [feature.name for feature in data.features]


def beside(header, values=(1, 0, 1, 0)):
    rows = zip((0, 0, 1, 1), (0.5, 1.5, 2.5, 3.5), values, strict=True)
    return f'episode,speed,"{header}",action\n' + "".join(f"{e},{x},{v},0\n" for e, x, v in rows)


@pytest.mark.parametrize(
    "header",
    [
        *("reward", "Reward (total)", "cumReward", "rew", "next.reward", "comfort_reward"),
        *("reward_t+1", "return", "episode_return", "return_to_go", "done", "Is Terminal"),
        *("TimeLimit.truncated", "next_speed", "Speed (next)", "speed_tp1", "NextState_0"),
        *("new_obs", "obs'", "q_value_1", "log_prob", "executed_action", "is_success"),
        *("outcome", "action.gripper_position", "complementary_info.discrete_penalty"),
    ],
)
def test_what_follows_the_action_is_left_out_with_a_word(load, caplog, header):
    caplog.set_level("INFO", "protox_ray")
    data = load(beside(header))
    assert (names(data), data.cautions) == (["speed"], ())
    assert f"left out {header.lower()}," in caplog.text


@pytest.mark.parametrize(
    "header",
    [
        *("time_to_collision", "next_waypoint_x", "step_height", "time_of_day", "prev_reward"),
        *("reward (t-1)", "last_action", "distance_to_reward", "reward_x", "return_temp"),
        *("daily_return", "tasks_done", "terminal_velocity", "eps", "q_0", "row", "discount"),
        *("new_speed", "speed'", "value", "reaction", "# of items", "1" * 60 + "x"),
    ],
)
def test_a_feature_with_a_similar_name_stays_without_a_word(load, header):
    data = load(beside(header))
    assert (names(data), data.cautions) == (["speed", header], ())


@pytest.mark.parametrize("header", ["timeout", "terminal", "trajectory", "t", "messages"])
def test_a_column_whose_values_belie_its_name_is_a_feature(load, header):
    data = load(beside(header, (20.5, 19.5, 21.25, 18)))
    assert (names(data), data.cautions) == (["speed", header], ())


@pytest.mark.parametrize(
    "header",
    [
        *("step", "t", "time (s)", "timestamp", "episode_step", "frame_index", "reward_comfort"),
        *("alarm", "has_crashed", "fault_code", "final_score", "motor_cmd", "end_reason", "cost"),
        *("alarm_level", "fault_status", "warning"),
    ],
)
def test_what_the_agent_may_not_have_seen_is_left_out_with_a_caution(load, header):
    text = beside(header, (0, 1, 0, 1))
    data = load(text)
    assert names(data) == ["speed"]
    assert f"may have seen {header}, which we left out" in data.cautions[0]
    assert names(load(text, feature_columns=["speed", header])) == ["speed", header]


@pytest.mark.parametrize(
    ("header", "cell"),
    [
        ("timestamp", "2024-01-01 10:00:00"),
        ("language_instruction", "stack"),
        ("job", "put the red cube in the bowl"),
        ("remarks", ""),
    ],
)
def test_dates_sentences_and_empty_columns_do_not_stop_the_read(load, header, cell):
    data = load(beside(header, [cell] * 4))
    assert names(data) == ["speed"]
    assert header in data.cautions[0]


def noise(continuous=False, **columns):
    """Twenty episodes in which the action has nothing to do with `x`."""
    rng = np.random.default_rng(0)
    action = rng.normal(size=200) if continuous else rng.integers(3, size=200)
    table = pd.DataFrame({"episode": np.arange(200) // 10, "action": action})
    return table.assign(**columns, x=rng.normal(size=200)).to_csv(index=False)


@pytest.mark.parametrize(
    "column",
    [
        lambda table: np.where(table.episode % 2, "ok", "scrapped"),
        lambda table: table.index % 20 == 9,
    ],
)
def test_an_episodes_ending_is_left_out_under_any_name(load, column):
    data = load(noise(qc=column))
    assert [(f.name, f.path) for f in data.features] == [("x", (0,))]
    np.testing.assert_array_equal(data.observation, load(noise()).observation)
    assert "qc seems to tell how an episode ended" in data.cautions[0]


@pytest.mark.parametrize(
    ("text", "doubt"),
    [
        (noise(kg=lambda table: table.episode**2), "never changes in an episode"),
        (noise(kg=lambda table: table.action == 2), "moves exactly with the action"),
        (noise(True, kg=lambda table: -0.05 * (table.action > 0)), "moves exactly with the action"),
    ],
    ids=["episode", "choice", "quantity"],
)
def test_a_possible_effect_is_refused_after_the_action_and_else_gets_a_caution(load, text, doubt):
    if "action" in doubt:
        with pytest.raises(ProtoxError, match=r"kg comes after the action.*leave_out=\[kg\]"):
            load(text)
    text = pd.read_csv(io.StringIO(text))[["episode", "kg", "x", "action"]].to_csv(index=False)
    assert f"kg {doubt}" in load(text).cautions[0]
    assert load(text, leave_out="kg").cautions == load(text, feature_columns="kg,x").cautions == ()


def test_a_column_that_spells_out_the_action_needs_a_setting(load):
    text = noise(relay=lambda table: np.array([5, -5, 0])[table.action])
    with pytest.raises(ProtoxError, match=r"relay has one value for each action.*leave_out"):
        load(text)
    assert names(load(text, leave_out=["relay"])) == ["x"]


def test_names_match_in_either_unicode_form(load):
    composed, decomposed = (unicodedata.normalize(form, "größe") for form in ("NFC", "NFD"))
    assert names(load(f"{decomposed},x,action\n1,2,0", feature_columns=composed)) == [composed]
    assert names(load(f"{composed},x,action\n1,2,0", leave_out=decomposed)) == ["x"]


def test_the_values_tell_a_next_state_from_a_look_ahead(load):
    assert names(load(beside("new_speed", (1.5, 2.5, 3.5, 4.5)))) == ["speed"]
    rows = "".join(f"{step // 4},{step // 4 + 1},0\n" for step in range(12))
    assert names(load("goal,next_goal,action\n" + rows)) == ["goal", "next_goal"]


@pytest.mark.parametrize(
    "header",
    ["Episode ID", "# episode", "episode_index", "EpisodeNo", "Episode #", "traj_id", "ep"],
)
def test_episodes_are_numbered_under_many_names(load, header):
    data = load(f"{header},x,action\n7,1,0\n7,2,1\n9,3,0")
    assert (names(data), data.episode.tolist()) == (["x"], [7, 7, 9])


def test_long_episode_ids_stay_apart(load):
    assert len(set(load(f"eps_id,x,action\n{2**62},1,0\n{2**62 + 1},2,1").episode)) == 2


def test_flags_mark_episodes_where_nothing_numbers_them(load):
    data = load("x,action,terminated,truncated\n1,0,False,True\n2,1,True,False\n3,0,False,False")
    assert data.episode.tolist() == [0, 1, 2]


@pytest.mark.parametrize("marker", ["done,0,0,1,0,0,1", "episode,0,0,0,0,1,0"])
def test_the_rows_of_parallel_environments_are_told_apart(load, marker):
    header, *marks = marker.split(",")
    rows = "".join(f"{row % 2},{mark},{row},0\n" for row, mark in enumerate(marks))
    data = load(f"env_id,{header},x,action\n{rows}")
    episodes = [data.observation[data.episode == e, 0].tolist() for e in set(data.episode)]
    assert sorted(episodes) == [[0, 2], [1, 3, 5], [4]]


def test_an_rlds_tables_last_rows_need_no_action(load):
    text = "x,action,is_last,discount\n1,1,0,1\n2,,1,0\n3,2,0,1\n4,,1,0"
    data = load(text)
    assert (data.observation.tolist(), data.action.tolist()) == ([[1], [3]], [1, 2])
    assert (data.episode.tolist(), data.row.tolist()) == ([0, 1], [0, 2])


def test_the_user_chooses_the_columns(load, caplog):
    text = "lap,note,Reward,x,steer\n3,fine,1,5,0.5\n4,,2,6,0.25"
    data = load(text, feature_columns="x,reward", action_columns="Steer", episode_column="lap")
    assert (data.observation.tolist(), data.action.tolist()) == ([[5, 1], [6, 2]], [[0.5], [0.25]])
    assert (data.episode.tolist(), caplog.text) == ([3, 4], "")
    with pytest.raises(ProtoxError, match=r"no column named 'rewrd'\. Did you mean 'reward'"):
        load(text, feature_columns=["rewrd"], action_columns="steer")


def test_two_columns_that_may_number_the_episodes_need_the_setting(load):
    with pytest.raises(ProtoxError, match="episode_column=traj_id"):
        load("traj_id,rollout,x,action\n0,0,1,0")


@pytest.mark.parametrize(
    "text",
    [
        "action,Outside,inside\n0,2,1",
        "a,b,action\n1,2,0",
        "x[1],x[0],action\n2,1,0",
        "a,reward,b,action\n1,9,2,0",
        "outside,other,inside,action\n2,9,1,0",
    ],
)
def test_feature_names_follow_the_headers_before_the_order(load, text):
    data = load(text, feature_names=["inside", "outside"])
    assert (names(data), data.observation.tolist()) == (["inside", "outside"], [[1, 2]])


def test_feature_names_may_count_a_column_that_is_left_out_but_never_move_a_header(load):
    assert names(load("a,reward,action\n1,2,0", feature_names=["speed", "pay"])) == ["speed"]
    with pytest.raises(ProtoxError, match="must stay with its column"):
        load("outside,b,action\n1,2,0", feature_names=["inside", "outside"])


def test_a_lerobot_dataset_is_read_from_its_folder(tmp_path):
    seen = np.arange(12, dtype=np.float32).reshape(6, 2) / 4
    columns = {"observation.state": list(seen), "action": list(-seen), "next.reward": 1.0}
    columns |= {"observation.image": [{"bytes": b"png", "path": "a.png"}] * 6, "task_index": 0}
    columns |= {"episode_index": np.arange(6) // 3, "timestamp": np.arange(6) / 30}
    columns |= {"action.joint": list(-seen), "language_events": [[{"role": "user"}]] * 6}
    (tmp_path / "data/chunk-000").mkdir(parents=True)
    for number, part in pd.DataFrame(columns).groupby("episode_index"):
        part.to_parquet(tmp_path / f"data/chunk-000/episode_{number:06}.parquet")
    (tmp_path / "meta").mkdir()
    cameras = {"observation.images.top": {"dtype": "video"}}
    (tmp_path / "meta/info.json").write_text(json.dumps({"features": cameras}))
    data = load_trajectories(tmp_path)
    for left_out in ("(observation.image)", "(observation.images.top)", "language_events"):
        assert left_out in " ".join(data.cautions)
    assert names(data) == ["observation.state[0]", "observation.state[1]"]
    np.testing.assert_array_equal([data.observation, data.action], [seen, -seen])
    assert data.episode.tolist() == [0, 0, 0, 1, 1, 1]


@pytest.mark.parametrize(
    ("seen", "acted", "message"),
    [
        ([[1.0, 2.0], [3.0]], [0, 1], "row 1, column 'obs'.*has 1 number"),
        ([[1.0, 2.0], None], [0, 1], "row 1, column 'obs'.*has no value"),
        ([[[1.0, 2.0]] * 4] * 2, [[0, 1, 1]] * 2, "a whole episode in each row"),
    ],
)
def test_parquet_lists_that_are_not_one_vector_a_step_are_refused(tmp_path, seen, acted, message):
    pd.DataFrame({"obs": seen, "action": acted}).to_parquet(tmp_path / "lists.parquet")
    with pytest.raises(ProtoxError, match=message):
        load_trajectories(tmp_path / "lists.parquet")
