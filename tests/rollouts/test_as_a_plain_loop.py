"""`evaluate` is the user's own loop, however odd the environment and the agent are."""

import sys
import time
from functools import partial

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st

import protox_ray
from protox_ray import ProtoxError
from tests.envs.worlds import World
from tests.rollouts.plain import plain_loop
from tests.toys import QUICK

# Each space, with a way to draw from it that may not keep to its type.
SIGHTS = {
    "doubles for floats": (spaces.Box(-1, 1, (2,)), lambda r: r.uniform(-1, 1, 2)),
    "fractions for integers": (spaces.Box(0, 1, (2,), np.int32), lambda r: r.random(2)),
    "wide for bytes": (spaces.Box(0, 255, (2,), np.uint8), lambda r: r.integers(999, size=2)),
    "out of bounds": (spaces.Box(0, 1, (2, 2)), lambda r: np.float32(r.normal(size=(2, 2)))),
    "infinite": (spaces.Box(0, np.inf, (1,)), lambda r: np.float32([r.choice([1, np.inf])])),
    "scalar": (spaces.Box(0, 1, ()), lambda r: r.random()),
    "list": (spaces.Box(0, 1, (3,)), lambda r: r.random(3).tolist()),
    "shifted": (spaces.Discrete(3, start=-1), lambda r: int(r.integers(-1, 2))),
    "dials": (spaces.MultiDiscrete([3, 2], start=[1, 0]), lambda r: r.integers([1, 0], [4, 2])),
    "flags": (spaces.MultiBinary(2), lambda r: r.random(2) < 0.5),
}
# Each space, with a way from a number to an action that may not keep to its bounds or its type.
MOVES = {
    "choice": (spaces.Discrete(3, start=2), lambda x: 2 + int(x * 1e9) % 3),
    "choices": (spaces.MultiDiscrete([2, 3]), lambda x: np.array([x > 1, int(x * 7) % 3])),
    "past the bounds": (spaces.Box(-1, 1, (2,)), lambda x: np.float32([3 * x, -x])),
    "doubles": (spaces.Box(-9, 9, (1, 2)), lambda x: np.array([[x / 3, 0.1]])),
    "orders": (spaces.Box(0, 9, (1,), np.int64), lambda x: np.array([int(x * 7) % 10])),
    "large orders": (spaces.Box(0, 10**6, (1,), np.int64), lambda x: np.array([int(x * 1e3)])),
}
FORMS = [lambda x: x, np.array, lambda x: np.array([x]), lambda x: np.float32([[x]])]


def summed(value):
    """A number that shows any change to an observation or an action, down to the last digit."""
    if isinstance(value, dict | tuple):
        return sum(map(summed, value.values() if isinstance(value, dict) else value))
    return float(np.abs(np.minimum(np.asarray(value, float), 5e3)).sum())


class Odd(gymnasium.Env):
    def __init__(self, sights, container, move, form, carries, overwrites):
        self.sights, self.container, self.form = sights, container, form
        self.carries, self.overwrites, self.resets = carries, overwrites, 0
        parts = self._packed([SIGHTS[name][0] for name in sights])
        self.observation_space = {dict: spaces.Dict, tuple: spaces.Tuple}.get(container, FORMS[0])(
            parts
        )
        self.action_space = MOVES[move][0]

    def _packed(self, parts):
        if self.container is dict:
            return {f"owner's part {place}": part for place, part in enumerate(parts)}
        return tuple(parts) if self.container is tuple else parts[0]

    def _show(self):
        return self._packed([SIGHTS[name][1](self.np_random) for name in self.sights])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.resets += self.carries
        return self._show(), {}

    def step(self, action):
        reward, form = summed(action) + self.resets, FORMS[self.form]
        if self.overwrites and isinstance(action, np.ndarray):
            action *= 0
        terminated, truncated, success = self.np_random.random(3) < (0.2, 0.1, 0.5)
        return self._show(), form(reward), terminated, truncated, {"is_success": form(success)}


@settings(max_examples=40)
@given(
    sights=st.lists(st.sampled_from(sorted(SIGHTS)), min_size=1, max_size=3),
    container=st.sampled_from([None, dict, tuple]),
    move=st.sampled_from(sorted(MOVES)),
    form=st.integers(0, len(FORMS) - 1),
    carries=st.booleans(),
    overwrites=st.booleans(),
    seed=st.integers(0, 1000),
)
def test_evaluate_gives_what_the_plain_loop_gives(seed, **oddities):
    def agent(seen):
        return MOVES[oddities["move"]][1](summed(seen))

    with pytest.MonkeyPatch.context() as patch:  # the search for a hidden memory has its own tests
        patch.setattr("protox_ray.loading.determinism.MOST_QUESTIONS", 16)
        ours = protox_ray.evaluate(
            partial(Odd, **oddities), agent, episodes=12, seed=seed, workers=0
        )
    plain = plain_loop(Odd(**oddities), agent, range(seed, seed + 12))
    assert {key: ours[key] for key in plain} == plain


class Ranger(World):
    """Pays for braking when something is near. With nothing in range, it shows infinity."""

    def __init__(self):
        super().__init__()
        self.observation_space = spaces.Box(0, np.inf, (2,))

    def _show(self):
        self._gap, other = self.np_random.uniform(0, 10, 2)
        return np.float32([self._gap if self._gap < 8 else np.inf, other])

    def step(self, action):
        right = action == (self._gap < 2)
        seen, _, *rest = super().step(action)
        return seen, float(right), *rest


def test_infinite_readings_stop_neither_a_tree_nor_an_audit(tmp_path):
    result = protox_ray.fit_tree(
        Ranger, lambda s: int(s[0] < 2), out=tmp_path / "tree", depth=1, **QUICK
    )
    assert result["tree"]["return_mean"] > 9.8

    def timid(seen):
        return int(not 2 < seen[0] < 8)

    settings = {"episodes": 60, "fail": "return<7", "workers": 0}
    audit = protox_ray.audit(Ranger, timid, out=tmp_path / "audit", **settings)["audit"]
    assert audit["failures"] == sum(
        r < 7 for r in plain_loop(Ranger(), timid, range(60))["returns"]
    )


class Spoilt(World):
    def __init__(self, fault):
        super().__init__(sees="switches")
        self._fault = fault

    def reset(self, **kwargs):
        if self._fault == "hang at reset":
            time.sleep(10**6)
        return super().reset(**kwargs)

    def step(self, action):
        seen, reward, *rest = super().step(action)
        if self._fault == "exit":
            sys.exit()
        if self._fault == "hang":
            time.sleep(10**6)
        seen = np.array([0, 3]) if self._fault == "category" else seen
        return seen, {"huge": -1e200, "pair": np.ones(2)}.get(self._fault, reward), *rest


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        ("exit", r"environment raised SystemExit\(\) at step 0 of the episode with seed 0"),
        ("huge", r"gave the reward -1e\+200 at step 0"),
        ("pair", "isn't one number"),
        ("category", r"showed \[0 3\], which is outside its space"),
    ],
)
def test_what_can_not_be_played_ends_in_one_message(fault, message):
    with pytest.raises(ProtoxError, match=message):
        protox_ray.evaluate(partial(Spoilt, fault), lambda seen: 0, workers=0)


@pytest.mark.parametrize("fault", ["hang", "hang at reset"])
def test_a_timeout_stops_an_environment_that_hangs_in_this_process(fault):
    with pytest.raises(ProtoxError, match=r"no answer in 0\.2 s"):
        protox_ray.evaluate(partial(Spoilt, fault), lambda seen: 0, workers=0, timeout=0.2)


def test_a_long_episode_that_ends_itself_is_played_to_its_end():
    result = protox_ray.evaluate(partial(World, steps=10_050), lambda _: 1, episodes=1, workers=0)
    assert (result["lengths"], result["endings"], result["cautions"]) == (
        [10_050],
        ["terminated"],
        [],
    )


class Endless(World):
    def step(self, action):
        return self._show(), 1.0, False, False, {"is_success": True}


def test_an_episode_that_we_cut_is_called_so_and_is_no_success(monkeypatch):
    monkeypatch.setattr("protox_ray.envs.interface.STEP_CAP", 30)
    result = protox_ray.evaluate(Endless, lambda _: 1, episodes=2, workers=0)
    assert (result["returns"], result["endings"]) == ([30, 30], ["cut", "cut"])
    assert result["success_rate"] == 0
    assert "after 30 steps, and we cut them" in result["cautions"][0]


@pytest.mark.slow
def test_a_game_that_a_function_wraps_for_training_is_scored_as_a_whole_game():
    gymnasium.register_envs(pytest.importorskip("ale_py"))
    from stable_baselines3.common.atari_wrappers import AtariWrapper

    def make(training=True):
        console = gymnasium.make("SpaceInvadersNoFrameskip-v4")
        return AtariWrapper(console, 0, terminal_on_life_loss=training, clip_reward=training)

    ours = protox_ray.evaluate(make, lambda _: 1, episodes=1, workers=0)
    assert ours["returns"] == plain_loop(make(training=False), lambda _: 1, [0])["returns"]


def test_a_recording_says_that_we_cut_its_episodes(monkeypatch, tmp_path):
    monkeypatch.setattr("protox_ray.envs.interface.STEP_CAP", 30)
    protox_ray.record(Endless, lambda _: 1, steps=60, out=tmp_path, workers=0)
    assert "after 30 steps, and we cut them" in protox_ray.load_trajectories(tmp_path).cautions[0]
