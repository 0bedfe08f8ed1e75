"""Any observation is recorded without loss, and can be given back to its agent."""

from itertools import pairwise

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import FrameStackObservation

import protox_ray
from protox_ray.envs.make import make_for_play
from protox_ray.envs.observations.flattening import flattened, stacked
from protox_ray.envs.observations.parts import ATARI, Camera, Parts
from protox_ray.envs.observations.reading import as_observations, check_shown, misfit
from protox_ray.envs.observations.spaces import plain_features
from protox_ray.envs.observations.stacking import JoinedObservations
from protox_ray.envs.spec import EnvSpec
from protox_ray.errors import ProtoxError


class Noise(gymnasium.Env):
    """Shows draws from any space, for six steps."""

    action_space = spaces.Discrete(2)

    def __init__(self, space):
        self.observation_space = space

    def reset(self, *, seed=None, options=None):
        self.observation_space.seed(seed)
        self.steps = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        self.steps += 1
        return self.observation_space.sample(), 0.0, self.steps == 6, False, {}


def picture(*shape):
    return spaces.Box(0, 255, shape, np.uint8)


def zeros_first(count):
    return lambda env: JoinedObservations(env, count, None)


def repeats_first(count):
    return lambda env: FrameStackObservation(env, count)


def vec_frame_stack(env):
    from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack

    return VecFrameStack(DummyVecEnv([lambda: env]), 3)


ROBOT = spaces.Dict(
    wrist=picture(3, 16, 20),
    arm=spaces.Dict(angles=spaces.Box(-1, 1, (2,)), tool=spaces.Discrete(2, start=1)),
    top=picture(18, 24, 3),
)
# The space, what wraps it, and each camera's colours and stack.
CASES = {
    "grey": (picture(20, 30), None, [(1, 1)]),
    "colour last": (picture(20, 30, 3), None, [(3, 1)]),
    "colour first": (picture(3, 30, 20), None, [(3, 1)]),
    "a stack that doesn't slide": (picture(5, 20, 30), None, [(1, 5)]),
    "three grey frames": (picture(20, 30), repeats_first(3), [(1, 3)]),
    "colour frames": (picture(20, 30, 3), repeats_first(2), [(3, 2)]),
    "colour first, stacked": (picture(3, 20, 30), repeats_first(2), [(3, 2)]),
    "joined after zeros": (picture(20, 30, 3), zeros_first(4), [(3, 4)]),
    "colour and depth, joined": (picture(4, 20, 30), zeros_first(2), [(4, 2)]),
    "VecFrameStack": (picture(20, 30, 1), vec_frame_stack, [(1, 3)]),
    "floats": (spaces.Box(-1, 1, (20, 30, 3)), None, [(3, 1)]),
    "unbounded floats": (spaces.Box(-np.inf, np.inf, (20, 30)), None, [(1, 1)]),
    "sixteen bits": (spaces.Box(0, 65535, (20, 30), np.uint16), None, [(1, 1)]),
    "cameras beside numbers": (ROBOT, None, [(3, 1), (3, 1)]),
}


@pytest.mark.parametrize("case", CASES)
def test_a_recording_gives_back_what_its_agent_saw(tmp_path, case):
    space, wrap, cameras = CASES[case]
    seen = []

    def make():
        return wrap(Noise(space)) if wrap else Noise(space)

    def agent(observation):
        seen.append(observation)
        return 0

    protox_ray.record(make, agent, out=tmp_path, seeds=[5], workers=0)
    states, shown = protox_ray.load_trajectories(tmp_path).states(), make().observation_space
    assert [(camera.colours, camera.stack) for camera in states.parts.cameras] == cameras
    assert misfit(states.parts, shown) is None
    again, given = as_observations(states[:], states.parts, shown), stacked(shown, seen[-6:])
    assert again.dtype == flattened(shown, given).dtype or isinstance(shown, spaces.Dict)
    np.testing.assert_allclose(again, flattened(shown, given), rtol=1e-7, atol=1e-6)


def shown_to(parts, env):
    return make_for_play(EnvSpec.parse({"id": env, "preprocessing": {"frames": parts}}))


def test_a_model_that_plays_is_shown_the_states_of_a_recording(tmp_path):
    protox_ray.record(lambda: Noise(ROBOT), lambda _: 0, out=tmp_path, seeds=[5], workers=0)
    stored = protox_ray.load_trajectories(tmp_path).states()
    assert str(stored.parts) == (
        "wrist (a colour frame of 16×20), top (a colour frame of 18×24), "
        "arm.angles[0], arm.angles[1], arm.tool=1, arm.tool=2"
    )
    env = shown_to(stored.parts, Noise(ROBOT))
    space, first = env.observation_space, env.reset(seed=5)[0]
    state = stored.parts.states(flattened(space, stacked(space, [first])))
    np.testing.assert_equal(vars(state), vars(stored[0]))


class Shades(Noise):
    """Red above and black below, brighter at each step."""

    def __init__(self, side=168):
        super().__init__(picture(side, side, 3))

    def reset(self, *, seed=None, options=None):
        self.steps = 0
        return self.step(0)[0], {}

    def step(self, action):
        self.steps += 1
        seen = np.zeros(self.observation_space.shape, np.uint8)
        seen[: len(seen) // 2, :, 0] = 100 * self.steps
        return seen, 0.0, False, False, {}


def test_a_model_with_ataris_parts_sees_four_grey_frames_padded_with_the_first():
    env = shown_to(True, Shades())
    env.reset(seed=0)
    frames = env.step(0)[0]
    assert frames.shape == (4, 84, 84)
    assert frames[:, 0, 0].tolist() == [30, 30, 30, 60]  # red's luminance is 0.299
    assert not frames[:, 42:].any()


def test_an_agent_that_sees_numbers_is_recorded_as_it_is_rendered_in_colour(tmp_path):
    protox_ray.record("CartPole-v1", lambda _: 0, out=tmp_path, seeds=[0], frames=True, workers=0)
    frames = protox_ray.load_trajectories(tmp_path).pixels[:].reshape(-1, 4, 3, 64, 96)
    assert (frames[:, :, 0] != frames[:, :, 2]).any()
    assert all((old[1:] == new[:-1]).all() for old, new in pairwise(frames))


def camera(name):
    return Camera(name=name, height=18, width=24, colours=3, stack=1)


def test_cameras_are_matched_by_name_and_numbers_never_by_a_guess():
    space = spaces.Dict(
        pixels=spaces.Dict(side=picture(18, 24, 3), top=picture(18, 24, 3)),
        angle=spaces.Box(0, 1),
        speed=spaces.Box(0, 1),
    )
    cameras = camera("observation.images.top"), camera("observation.images.side")
    parts = Parts(cameras=cameras, numbers=plain_features(["speed", "angle"]))
    top, _, numbers = shown_to(parts, Noise(space)).reset(seed=0)[0]
    seen = Noise(space).reset(seed=0)[0]
    np.testing.assert_array_equal(np.moveaxis(top, 0, -1), seen["pixels"]["top"])
    np.testing.assert_array_equal(numbers, [*seen["speed"], *seen["angle"]])
    for other in (parts.replace(numbers=plain_features(["v", "a"])), ATARI):
        with pytest.raises(ProtoxError, match=r"it sees .* shows pixels.side"):
            check_shown(other, space, "The model")
        assert "it sees pixels.side" in misfit(other, space)
