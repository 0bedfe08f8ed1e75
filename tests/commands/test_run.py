"""`protox run` does the stages that apply, and says which it skips."""

import pytest

import protox_ray
from protox_ray import ProtoxError
from tests.distributed.toys import PROTOTYPES, TREE
from tests.report.runs import DOT, POINTER, name_corner, point
from tests.toys import QUIZ, slope

SMALL = {"tree": TREE | {"depth": 1}, "prototypes": PROTOTYPES, "workers": 0}


def test_prototypes_that_dont_apply_are_skipped_with_a_word(tmp_path, caplog):
    caplog.set_level("INFO", "protox_ray")
    result = protox_ray.run(out=tmp_path, env=QUIZ, agent=slope, record={"steps": 1}, **SMALL)
    assert "Skipping the prototypes: there are no pictures." in caplog.text
    assert result["parts"] == ["tree"]
    assert result["tree"]["episodes"] == result["agent"]["episodes"] == TREE["test_episodes"]
    assert (tmp_path / "report.html").exists()


@pytest.mark.slow
def test_continuous_actions_get_prototypes_too(tmp_path):
    result = protox_ray.run(out=tmp_path, env=POINTER, agent=point, record={"steps": 1}, **SMALL)
    assert result["parts"] == ["tree", "prototypes"]
    assert result["prototypes"]["discrete"] is False


def test_without_a_tree_the_agent_still_plays_its_test_episodes(tmp_path):
    settings = SMALL | {"tree": False, "record": {"steps": 1}}
    result = protox_ray.run(out=tmp_path, env=DOT, agent=name_corner, **settings)
    assert "tree" not in result
    assert result["agent"]["return_mean"] == 30
    assert result["prototypes"]["episodes"] == PROTOTYPES["play_episodes"]


def test_demonstrations_alone_give_both_explanations_and_no_return(tmp_path):
    steps = protox_ray.record(
        DOT, name_corner, out=tmp_path / "steps", steps=1, frames=True, workers=0
    )
    result = protox_ray.run(out=tmp_path / "run", data=steps, **SMALL | {"tree": {"depth": 1}})
    assert result["parts"] == ["tree", "prototypes"]
    assert result["tree"]["return_mean"] is None
    assert "agent" not in result


def test_a_run_with_nothing_left_to_make_is_refused_with_the_reason(tmp_path):
    with pytest.raises(ProtoxError, match=r"there are no pictures\. Neither a tree nor prototypes"):
        protox_ray.run(out=tmp_path / "run", env=QUIZ, agent=slope, tree=False)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"tree": {"max_env_steps": 100}}, "too few"),
        ({"env": POINTER, "tree": {"sampler": "viper"}}, "viper sampler needs"),
        ({"env": QUIZ, "record": {"frames": True}}, "renders no pictures"),
        ({"train": {"algo": "sac"}}, "sac can't learn"),
        ({"prototypes": {"protox_space": "absent.yaml"}}, "absent.yaml"),
    ],
)
def test_a_mistake_in_any_stage_is_found_before_the_first(tmp_path, changes, message):
    with pytest.raises(ProtoxError, match=message):
        protox_ray.run(out=tmp_path / "run", **{"env": DOT} | changes)
    assert not (tmp_path / "run").exists()
