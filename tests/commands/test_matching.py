"""An action keeps its meaning between a model, a table of words and an environment."""

import csv
from pathlib import Path

import pytest

import protox_ray
from protox_ray import ProtoxError
from tests.toys import QUIZ

ORDER = ["slower", "keep", "faster"]


def table(path, words=ORDER, column="x"):
    """Ten episodes, in each of which the word is `words[x]`."""
    rows = [f"{episode},{x},0,0,{word}" for episode in range(10) for x, word in enumerate(words)]
    path.write_text("\n".join([f"episode,{column},y,dust,action", *rows * 10]))
    return path


def fit(data, out):
    return protox_ray.fit_tree(data=data, out=out, depth=2, workers=0).folder


@pytest.fixture(scope="module")
def tree(tmp_path_factory):
    folder = tmp_path_factory.mktemp("words")
    return fit({"source": table(folder / "all.csv"), "action_names": ORDER}, folder / "tree")


@pytest.mark.parametrize("words", [ORDER, ["SLOWER", "Keep"]])
def test_explain_numbers_a_tables_words_as_the_model_does(tree, tmp_path, words):
    why = protox_ray.explain(tree, table(tmp_path / "some.csv", words), 0)
    assert (why["action"], why["agent_action"], why["agent_action_name"]) == (0, 0, "slower")


def test_a_word_that_the_model_lacks_is_refused_until_the_user_places_it(tree, protox, tmp_path):
    command = "explain", tree, "--data", table(tmp_path / "other.csv", ["brake"]), "--step", 0
    assert "has the action 'brake', and the model has slower, keep" in protox(*command).err
    assert "(the agent: slower)" in protox(*command, "--data-arg", "action_names=[brake]").out


def test_a_number_isnt_taken_for_one_of_the_words_that_we_numbered(tmp_path, caplog):
    tree = fit(table(tmp_path / "words.csv", ["off", "heat"]), tmp_path / "tree")
    numbers = table(tmp_path / "numbers.csv", [0, 1])
    why = protox_ray.explain(tree, numbers, 0)
    assert (why["action_name"], why["agent_action_name"]) == ("off", None)
    assert "can't tell which the agent took" in caplog.text
    why = protox_ray.explain(tree, {"source": numbers, "action_names": ["off", "heat"]}, 0)
    assert (why["agent_action"], why["agent_action_name"]) == (why["action"], "off")
    with pytest.raises(ProtoxError, match=r"words for actions \(heat, off\).*--action-names"):
        protox_ray.evaluate(QUIZ, tree, episodes=1, workers=0)


def test_words_get_a_caution_on_their_numbers_unless_those_are_given(tmp_path):
    data = table(tmp_path / "words.csv")
    assert not protox_ray.load_trajectories({"source": data, "action_names": ORDER}).cautions
    (caution,) = protox_ray.load_trajectories(data).cautions
    assert "alphabetical order: faster, keep, slower" in caution


def test_columns_under_other_names_go_by_order_only_if_the_user_says_so(tree, tmp_path):
    other = table(tmp_path / "other.csv", column="gap")
    with pytest.raises(
        ProtoxError, match=r"reads x, y, dust, and .* has gap, y, dust.*feature_names"
    ):
        protox_ray.predict(tree, other)
    renamed = {"source": other, "feature_names": ["x", "y", "dust"]}
    assert protox_ray.predict(tree, renamed)[:3].tolist() == [0, 1, 2]
    other.write_text("obs_1,obs_0,obs_2\n0,2,0\n0,1,0")
    assert protox_ray.predict(tree, other).tolist() == [2, 1]


def test_the_words_in_a_table_of_predictions_stay_text(tmp_path):
    data = table(tmp_path / "numbers.csv", [0, 1, 2])
    tree = fit({"source": data, "action_names": ["=1+1", "a\rb", "@x"]}, tmp_path / "tree")
    protox_ray.predict(tree, data, out=tmp_path / "out.csv")
    with (tmp_path / "out.csv").open(newline="") as file:
        assert [row["action_name"] for row in csv.DictReader(file)] == ["'=1+1", "a b", "'@x"] * 100


def test_a_model_doesnt_play_where_its_actions_have_other_numbers(tmp_path):
    tree = fit(table(tmp_path / "words.csv", ["yes", "no"]), tmp_path / "tree")
    env = {"id": QUIZ, "action_names": ["No", "Yes"]}
    assert protox_ray.evaluate(env, tree, episodes=1, workers=0)["episodes"] == 1
    with pytest.raises(ProtoxError, match=r"has 'no' as action 0, not 1.*order Yes, No"):
        protox_ray.evaluate(env | {"action_names": ["Yes", "No"]}, tree, workers=0)


def test_the_report_cautions_against_rules_that_use_an_outcome(tree, tmp_path):
    data = table(tmp_path / "leaky.csv", column="Reward")
    leaky = fit({"source": data, "feature_columns": ["reward", "y"]}, tmp_path / "tree")
    assert "use the column “reward”" in Path(leaky, "report.html").read_text()
    assert "use the column" not in Path(tree, "report.html").read_text()
