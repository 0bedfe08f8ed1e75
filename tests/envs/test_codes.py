"""Whole numbers that a user declares to be codes."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

import protox_ray
from protox_ray import ProtoxError
from protox_ray.envs.codes import Codes
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.spec import EnvSpec
from tests.toys import QUICK

THINGS = ["floor", "wall", "key", "lava"]


class Row(gymnasium.Env):
    """Three cells, each with a thing and a colour. Turning pays before a wall or lava."""

    observation_space = spaces.Box(0, 255, (3, 2), np.uint8)
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._look(), {}

    def _look(self):
        self._seen = self.np_random.integers([4, 2], size=(3, 2), dtype=np.uint8)
        return self._seen

    def step(self, action):
        reward = float(action == turn(self._seen))
        return self._look(), reward, False, False, {}


def turn(seen):
    return int(seen[1][0] in (1, 3))


gymnasium.register("Row-v0", Row, max_episode_steps=10)
CODES = {"name": "protox_ray.envs.codes:Codes", "args": {"values": [THINGS, ["red", "blue"]]}}
NAMES = {"rows": ["left", "ahead", "right"], "columns": ["thing", "colour"]}
ROW = {"id": f"{__name__}:Row-v0", "wrappers": [CODES], "feature_names": NAMES}


def test_codes_are_read_as_categories_under_their_names(tmp_path):
    rule = protox_ray.fit_tree(ROW, turn, out=tmp_path, **QUICK)["tree"]["rules"][0]
    assert rule.split(" (")[0] in (
        "ahead.thing in {wall, lava} → action 1",
        "ahead.thing in {floor, key} → action 0",
    )


def test_without_other_names_a_code_follows_its_place():
    features = inspect_env(EnvSpec.parse(ROW | {"feature_names": None})).features
    assert [feature.name for feature in features[3:5]] == ["x[0][0]=lava", "x[0][1]=red"]


def test_a_code_without_a_name_is_never_misread():
    with pytest.raises(ValueError, match=r"no name for the 3 at \[1, 0\]"):
        Codes(Row(), THINGS[:3]).observation(np.array([[0, 0], [3, 0], [0, 0]]))


@pytest.mark.parametrize(
    ("args", "fault"),
    [
        ({"values": [THINGS] * 3}, "or 2 such lists"),
        ({"values": "wall"}, "list of names"),
        ({"values": ["wall", "wall"]}, "different names"),
        ({"values": [False, True]}, "in quotes"),
        ({"values": THINGS, "part": "image"}, "no part 'image'"),
    ],
)
def test_a_declaration_that_does_not_fit_is_refused(args, fault):
    with pytest.raises(ProtoxError, match=fault):
        Codes(Row(), **args)


@pytest.mark.slow
def test_an_agent_that_learnt_before_the_declaration_acts_as_it_did(tmp_path):
    from stable_baselines3 import PPO

    PPO("MlpPolicy", gymnasium.make("Row-v0"), n_steps=64, seed=0).learn(128).save(tmp_path / "a")
    plain, coded = (
        protox_ray.evaluate(env, tmp_path / "a.zip", episodes=20, workers=0)["return_mean"]
        for env in (ROW["id"], ROW)
    )
    assert plain == coded
