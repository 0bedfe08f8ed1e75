"""A pixel task whose answer is known, and demonstrations made from literal values."""

import gymnasium
import numpy as np
from gymnasium import spaces

from protox_ray.agents.policy import Policy
from protox_ray.data.states import PixelStates, StateStore, StoredStates
from protox_ray.envs.observations.parts import ATARI
from protox_ray.prototypes.demonstrations import Demonstrations, LabelledSteps

GROUND, BLOCK = 60, 12
LENGTH = 30
# The left edges at which the block can stand, four in each of three lanes.
COLUMNS = np.array([0, 2, 4, 6, 33, 35, 37, 39, 66, 68, 70, 72])
# A model that trains in a few seconds.
QUICK = {"encoder_steps": 20, "dimensions": 8, "per_action": 3, "projections": 2}


def frame_of(left, top):
    frame = np.full((84, 84), GROUND, np.uint8)
    frame[top : top + BLOCK, left : left + BLOCK] = 255
    return frame


class Lanes(gymnasium.Env):
    """A block hops about in three lanes. Naming its lane pays 1; its height means nothing."""

    observation_space = spaces.Box(0, 255, (84, 84), np.uint8)
    action_space = spaces.Discrete(3)
    metadata = {"render_modes": ["rgb_array"]}

    def __init__(self, render_mode=None):
        self.render_mode = render_mode

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.lane, self._steps = self.np_random.integers(3), 0
        return self._hop(), {}

    def step(self, action):
        reward = float(action == self.lane)
        self._steps += 1
        if self._steps % 10 == 0:
            self.lane = (self.lane + self.np_random.integers(1, 3)) % 3
        return self._hop(), reward, False, False, {}

    def _hop(self):
        left = COLUMNS[4 * self.lane + self.np_random.integers(4)]
        self.place = np.array([left, self.np_random.integers(30, 42)], np.uint8)
        return frame_of(*self.place)

    def render(self):
        """The block is red."""
        return np.stack([frame_of(*self.place), *np.full((2, 84, 84), GROUND, np.uint8)], axis=-1)


gymnasium.register("Lanes-v0", Lanes, max_episode_steps=LENGTH)
LANES = "tests.prototypes.toys:Lanes-v0"


def lane_of(frame):
    """The agent."""
    return int(frame.max(axis=0).argmax() // 28)


def episodes(count, first_seed=0):
    """The agent's play, as the arrays of an `.npz` file."""
    env, frames = Lanes(), []
    for seed in range(first_seed, first_seed + count):
        frames += [env.reset(seed=seed)[0], *(env.step(0)[0] for _ in range(LENGTH - 1))]
    return {
        "observations": np.array(frames),
        "actions": np.array([lane_of(frame) for frame in frames]),
        "episode_starts": np.arange(len(frames)) % LENGTH == 0,
    }


def stacked(frames, episode):
    """Atari's states, from a grey frame for each step."""
    first = np.searchsorted(episode, episode)
    rows = np.maximum(np.arange(len(episode))[:, None] + np.arange(-3, 1), first[:, None])
    store = StateStore(ATARI)
    store.add(ATARI.states(np.asarray(frames)[rows]))
    return store.states()


def played(count, first_seed=0):
    arrays = episodes(count, first_seed)
    group = np.cumsum(arrays["episode_starts"]) - 1
    return LabelledSteps(stacked(arrays["observations"], group), arrays["actions"], group, 3)


def demonstrations():
    return Demonstrations(played(8), played(3, first_seed=100))


# Frame n is grey level n all over, so at half size frames m and n are 42·|m − n| apart.
GREYS = np.broadcast_to(np.arange(256, dtype=np.uint8)[:, None, None], (256, 84, 84))


def plain_steps(greys, labels, group=None, action_count=3):
    """Steps whose states are one grey level throughout, or four if four are given."""
    stacks = np.array([np.broadcast_to(grey, 4) for grey in greys])
    group = np.zeros(len(stacks), int) if group is None else np.array(group)
    return LabelledSteps(
        StoredStates.of(ATARI, [PixelStates(GREYS, stacks)]), np.array(labels), group, action_count
    )


class Acting(Policy):
    """A function of a batch of states, as a policy."""

    def __init__(self, act):
        self._act = act

    def act(self, states, masks=None):
        return self._act(states)


def lane_scores(states):
    """The agent again, for a batch of stacks, with a score for each lane: how much is lit there."""
    (stacks,) = ATARI.states(states).pictures
    return (stacks[:, -1] > 200).reshape(-1, 84, 3, 28).sum(axis=(1, 3)).astype(np.float32)


def lane_in_stack(state):
    return lane_of(state[-1])


# A lamp in the top row is lit over the block's lane, so two agents can act alike for two reasons.
def lamp_of(lane):
    return np.s_[2:8, 8 + 28 * lane : 14 + 28 * lane]


def by_the_block(state):
    lit = (state[-1, 20:] > 200).reshape(-1, 3, 28).sum(axis=(0, 2))
    return int(lit.argmax()) if lit.max() > BLOCK**2 / 2 else 1


def by_the_lamp(state):
    return next((lane for lane in (0, 2) if state[-1][lamp_of(lane)].mean() > 200), 1)


def lamplit(count):
    arrays = episodes(count)
    for frame, lane in zip(arrays["observations"], arrays["actions"], strict=True):
        frame[lamp_of(lane)] = 255
    return arrays
