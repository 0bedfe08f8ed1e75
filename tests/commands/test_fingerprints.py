"""What outdates a finished stage, and what a later release may do to its settings."""

import importlib
import sys

import pytest
from stable_baselines3 import PPO

from protox_ray.agents.spec import AgentSpec
from protox_ray.envs.spec import EnvSpec
from protox_ray.loading.agents import open_agent
from protox_ray.runs.fingerprint import fingerprint, identity
from protox_ray.runs.stage import Stage
from protox_ray.settings import Settings
from protox_ray.storage import Location


class Today(Settings):
    depth: int = 1
    learner: str = "old"


class View(Settings):
    history: int = 1


class Later(Settings):
    depth: int = 1
    learner: str = "new"
    leaves: str = "constant"
    view: View | None = None


@pytest.mark.parametrize(
    ("then", "now", "kept"),
    [
        ({}, {}, True),
        ({"depth": 2}, {"depth": 2}, True),
        ({"depth": 1}, {}, True),
        ({}, {"depth": 1, "leaves": "constant"}, True),
        ({}, {"learner": "old"}, True),
        ({"learner": "old"}, {"learner": "old"}, True),
        ({"learner": "new"}, {}, True),
        ({}, {"learner": "new"}, False),
        ({"learner": "old"}, {}, False),
        ({"depth": 2}, {}, False),
        ({}, {"depth": 2}, False),
        ({}, {"leaves": "linear"}, False),
        ({}, {"view": {}}, False),
    ],
)
def test_a_stage_stands_unless_its_user_asks_for_something_else(tmp_path, then, now, kept):
    folder = Location.of(tmp_path)
    Stage(folder, fingerprint(tree=Today(**then))).commit({"tree.json": b"{}"})
    assert Stage(folder, fingerprint(tree=Later(**now), added=None)).is_done() == kept


def test_a_new_setting_doesnt_change_a_folders_name():
    assert fingerprint(tree=Today(depth=2)).name == fingerprint(tree=Later(depth=2)).name


def test_a_copy_of_settings_remembers_which_were_given():
    copy = Later(depth=2).replace(leaves="linear")
    assert (copy.model_fields_set, copy.part(Today).model_fields_set) == (
        {"depth", "leaves"},
        {"depth"},
    )


OWN_AGENT = """
import own_gains
from stable_baselines3.common.torch_layers import FlattenExtractor


class Scaled(FlattenExtractor):
    def forward(self, observations):
        return own_gains.GAIN * super().forward(observations)


def act(observation):
    return 0
"""


@pytest.mark.parametrize("source", ["own_agent:act", "own_agent.py", "agent.zip"])
def test_an_agent_is_another_once_a_module_that_it_imports_changes(tmp_path, monkeypatch, source):
    (tmp_path / "own_agent.py").write_text(OWN_AGENT)
    (tmp_path / "own_gains.py").write_text("GAIN = 1")
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    for name in ("own_agent", "own_gains"):
        sys.modules.pop(name, None)
    own = {"features_extractor_class": importlib.import_module("own_agent").Scaled}
    PPO("MlpPolicy", "CartPole-v1", policy_kwargs=own).save("agent.zip")
    spec = AgentSpec(source=source, trust=True)
    agent = open_agent(spec, EnvSpec(id="CartPole-v1"))
    before = identity(agent, spec).name
    assert identity(agent, spec).name == before
    (tmp_path / "own_gains.py").write_text("GAIN = -1")
    assert identity(agent, spec).name != before
