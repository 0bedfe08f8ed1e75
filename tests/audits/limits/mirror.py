"""A task whose limits can be worked out by hand."""

import gymnasium
import numpy as np
from gymnasium import spaces

STEPS = 4
MIRROR = {"id": "tests.audits.limits.mirror:mirror", "feature_names": ["aim", "decoy"]}


class Mirror(gymnasium.Env):
    """Pays 1 less the gap between `gain` times the action and an aim that is new at each step.

    Random play misses by 2/3 a step, so a mean miss of 1/15 loses a tenth of a perfect lead. It
    burns where `heat` and `load` add up to more than 1.5, which costs nothing.
    """

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Box(-1, 1, (1,))

    def __init__(self, gain, heat, load):
        self._gain, self._burnt = gain, heat + load > 1.5

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._look(), {}

    def step(self, action):
        reward = 1 - abs(self._gain * float(action[0]) - float(self._seen[0]))
        return self._look(), reward, False, False, {"burnt": self._burnt}

    def _look(self):
        # Random play has the same seed, and so the same first draw.
        self._seen = self.np_random.uniform(-1, 1, 3)[1:].astype(np.float32)
        return self._seen


def mirror(gain=1.0, heat=0.0, load=0.0, colour=None):
    return gymnasium.wrappers.TimeLimit(Mirror(gain, heat, load), STEPS)


def exact(state):
    return state[:1].clip(-1, 1)


def fussy(state):
    """As good as `exact`, until it reads what no unchanged episode shows."""
    if abs(state).max() > 1:
        raise IndexError("off the table")
    return exact(state)


def blind(state):
    return state[1:].clip(-1, 1)
