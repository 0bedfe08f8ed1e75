"""Atari games: their ids, our preprocessing, and the user's own."""

import io
import sys
from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation
from PIL import Image

from protox_ray import ProtoxError
from protox_ray.data.recording.pictures import to_palette_pngs
from protox_ray.envs.atari.games import console_args, is_atari
from protox_ray.envs.interface import inspect_env
from protox_ray.envs.make import make_native
from protox_ray.envs.spec import EnvSpec
from tests.envs.worlds import World

pytest.importorskip("ale_py")

SB3 = "stable_baselines3.common.atari_wrappers"


@pytest.mark.parametrize(
    ("game", "args"),
    [
        ("ALE/Pong-v5", {"max_episode_steps": 502}),  # it ends among the skipped frames
        ("ALE/Riverraid-v5", {}),  # it scrolls
        ("ALE/AirRaid-v5", {}),  # its screen has 250 rows, and another palette
    ],
)
def test_our_frames_and_pictures_are_gymnasiums_byte_for_byte(game, args):
    console = gymnasium.make(game, frameskip=1, render_mode="rgb_array", **args)
    theirs = FrameStackObservation(AtariPreprocessing(console), 4)
    with closing(make_native(EnvSpec(id=game, args=args))) as used:
        used.reset(seed=9)
        used.step(1)
    ours = make_native(EnvSpec(id=game, args=args))
    assert ours.unwrapped is used.unwrapped
    np.testing.assert_equal(ours.reset(seed=3), theirs.reset(seed=3))
    for action in np.random.default_rng(0).integers(6, size=200):
        screen = ours.atari_screen
        (png,) = to_palette_pngs([screen.numbers], screen.palette)
        assert np.array_equal(Image.open(io.BytesIO(png)).convert("RGB"), theirs.render())
        outcome = ours.step(action)
        np.testing.assert_equal(outcome, theirs.step(action))
        if outcome[2] or outcome[3]:
            break


def test_two_games_never_share_a_console():
    first = make_native(EnvSpec(id="ALE/Pong-v5"))
    first.close()
    first.close()
    assert make_native(first_spec := EnvSpec(id="ALE/Pong-v5")).unwrapped is first.unwrapped
    assert make_native(first_spec).unwrapped is not first.unwrapped


def frames_in_steps(env):
    env.reset(seed=0)
    return set(np.diff([env.step(0)[4]["episode_frame_number"] for _ in range(20)]).tolist())


@pytest.mark.parametrize(
    ("game", "shape", "frames", "sticky"),
    [
        ("Pong-v4", (4, 84, 84), {4}, 0),
        ("ale_py:Pong-v0", (4, 84, 84), {4}, 0.25),
        ("Pong-v5", (4, 84, 84), {4}, 0.25),
        ("PongDeterministic-v4", (4, 84, 84), {4}, 0),
        ("Pong-ram-v4", (128,), {2, 3, 4}, 0),
        ("Pong-ramNoFrameskip-v0", (128,), {1}, 0.25),
        ("SpaceInvaders-ramDeterministic-v4", (128,), {3}, 0),
        ("ALE/Pong-ram-v5", (128,), {4}, 0.25),
    ],
)
def test_each_id_that_a_game_has_had_keeps_its_meaning(game, shape, frames, sticky):
    with closing(make_native(EnvSpec(id=game))) as env:
        assert env.observation_space.shape == shape
        assert frames_in_steps(env) == frames
        assert env.unwrapped.ale.getFloat("repeat_action_probability") == sticky


def test_an_agents_home_says_how_the_console_was_set():
    assert console_args("Pong-v4") == {"frameskip": (2, 5), "repeat_action_probability": 0}
    assert console_args("PongNoFrameskip-v0") == {"frameskip": 1, "repeat_action_probability": 0.25}
    assert console_args("ALE-Pong-v5") == console_args("ALE/Pong-v5") == {"frameskip": 4}
    assert console_args("Ant-v4") == {}


def test_a_users_task_may_have_a_games_name(monkeypatch):
    theirs = gymnasium.envs.registration.EnvSpec("Pong-v0", World)
    monkeypatch.setitem(gymnasium.registry, "Pong-v0", theirs)
    assert not is_atari("Pong-v0")
    assert len(inspect_env(EnvSpec(id="Pong-v0")).features) == 4


@pytest.mark.parametrize(
    ("wrappers", "shape"),
    [
        ([f"{SB3}:MaxAndSkipEnv"], (210, 160, 3)),
        ([f"{SB3}:WarpFrame"], (84, 84, 1)),  # here the console does the skipping
        ([f"{SB3}:AtariWrapper"], (84, 84, 1)),
        (["gymnasium.wrappers:AtariPreprocessing"], (84, 84)),
        ([{"name": "gymnasium.wrappers:AtariPreprocessing", "args": {"frame_skip": 1}}], (84, 84)),
        (["gymnasium.wrappers:RecordEpisodeStatistics"], (4, 84, 84)),
    ],
)
def test_a_users_preprocessing_takes_the_place_of_ours(wrappers, shape):
    env = make_native(EnvSpec(id="ALE/Pong-v5", wrappers=wrappers))
    assert env.observation_space.shape == shape
    assert frames_in_steps(env) == {4}


class Twice(gymnasium.Wrapper):
    def step(self, action):
        self.env.step(action)
        return self.env.step(action)


@pytest.mark.parametrize(
    ("settings", "frames"),
    [
        ({"wrappers": [f"{__name__}:Twice"]}, 8),
        ({"args": {"frameskip": 4}, "preprocessing": {"atari": "sb3"}}, 16),
    ],
)
def test_any_other_skip_on_top_of_ours_is_measured_and_refused(settings, frames):
    inspect_env(EnvSpec(id="ALE/Pong-v5", wrappers=["gymnasium.wrappers:RecordEpisodeStatistics"]))
    with pytest.raises(ProtoxError, match=f"would take {frames} frames"):
        inspect_env(EnvSpec(id="ALE/Pong-v5", **settings))


def test_the_consoles_skip_on_top_of_ours_is_refused():
    with pytest.raises(ProtoxError, match="already show the agent every fourth frame"):
        inspect_env(EnvSpec(id="ALE/Pong-v5", args={"frameskip": 4}))


def test_without_the_emulator_a_games_plain_id_gets_the_name_of_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "ale_py", None)
    monkeypatch.setattr("protox_ray.envs.atari.games._games", frozenset)
    monkeypatch.delitem(gymnasium.registry, "Pong-v4")
    with pytest.raises(ProtoxError, match="needs the 'atari' extra"):
        inspect_env(EnvSpec(id="Pong-v4"))
