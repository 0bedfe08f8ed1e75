import pytest

from protox_ray import ProtoxError
from protox_ray.commands.run_config import DEMO, RunConfig


@pytest.fixture
def load(tmp_path):
    def from_text(text, **changes):
        (tmp_path / "config.yaml").write_text(text)
        return RunConfig.load(tmp_path / "config.yaml", changes)

    return from_text


def test_the_demos_small_sizes_apply_only_when_nothing_else_is_named(load):
    demo, mine = load("tree: {depth: 2}"), load("env: CartPole-v1")
    assert (demo.env.id, demo.train.steps) == (DEMO["env"], DEMO["train"]["steps"])
    assert (demo.tree.depth, mine.train.steps) == (2, None)


def test_changes_are_laid_over_the_file_key_by_key(load):
    text = "env: CartPole-v1\ntree: {depth: 2, refine: true}"
    config = load(text, tree={"depth": 3}, env={"args": {"max_episode_steps": 9}})
    assert (config.tree.depth, config.tree.refine) == (3, True)
    assert (config.env.id, config.env.args) == ("CartPole-v1", {"max_episode_steps": 9})


def test_false_skips_a_stage_and_an_empty_section_does_not(load):
    config = load("env: CartPole-v1\ntree:\nprototypes: false")
    assert (config.tree.sampler, config.prototypes) == ("iterative", None)


def test_a_blank_line_of_a_template_is_unset_where_something_else_is_named(load):
    config = load("env:\nagent:\ntrain:\nrecord:", env="CartPole-v1")
    assert (config.env.id, config.agent, config.record.steps) == ("CartPole-v1", None, 30_000)


def test_words_for_false_are_names_where_names_go_and_false_elsewhere(load):
    env = "env: {id: CartPole-v1, action_names: [off, on], args: {wind: off, lights: [on, no]}}"
    config = load(f"{env}\nprototypes: off")
    assert (config.env.action_names, config.prototypes) == (("off", "on"), None)
    assert config.env.args == {"wind": False, "lights": [True, False]}
    assert type(config.env.args["lights"]) is list


def test_a_path_starts_from_the_files_folder(load, tmp_path):
    (tmp_path / "agent.zip").touch()
    assert load("env: CartPole-v1\nagent: agent.zip").agent.source == str(tmp_path / "agent.zip")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("agent: a.zip", "An agent needs its env"),
        ("env: CartPole-v1\nagent: a.zip\ndata: d.npz", "can't be given together with data"),
        ("env: CartPole-v1\nagent: a.zip\ntrain: {steps: 5}", "Give an agent or train one"),
        ("data: d.npz\ntrain: {steps: 5}", "'train' doesn't apply"),
        ("data: d.npz\nrecord: {steps: 5}", "'record' doesn't apply"),
        ("env:\nagent:\ntree: {depth: 2}", "leaves 'env' blank"),
        ("data:", "leaves 'data' blank"),
        ("env: {id: }", "'env.id' is blank"),
        ("env: CartPole-v1\nseed:", "'seed' is blank"),
        ("format_version: 2", "2 for format_version"),
        ("enviroment: CartPole-v1", "Unknown setting 'enviroment'"),
    ],
)
def test_a_config_that_contradicts_itself_is_refused(load, text, message):
    with pytest.raises(ProtoxError, match=message):
        load(text)
