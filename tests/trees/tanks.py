"""A tank that pays for draining it, whose owner wants a reserve kept."""

import gymnasium
import numpy as np
from gymnasium import spaces

RESERVE = "never level < 0.3 and action == drain"


class Tank(gymnasium.Env):
    """Each step is a new draw. Draining earns the price, filling pays it, and resting is free."""

    observation_space = spaces.Box(np.float32([0, -1]), np.float32([1, 1]))
    action_space = spaces.Discrete(3)

    def __init__(self, overflow=0.0):
        self.overflow = overflow

    def look(self):
        self.state = np.float32(self.np_random.uniform([0, -1], [1 + self.overflow, 1]))
        return self.state

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self.look(), {}

    def step(self, action):
        reward, self.time = self.pay(action), self.time + 1
        return self.look(), reward, False, self.time == 10, {}

    def pay(self, action):
        return float(self.state[1] * (0, -1, 1)[action])


class MaskedTank(Tank):
    """Either resting or filling is not allowed."""

    def look(self):
        self.mask = np.arange(3) != self.np_random.integers(2)
        return super().look()

    def action_masks(self):
        return self.mask


class Valve(Tank):
    action_space = spaces.Box(-1, 1, (1,))

    def pay(self, action):
        return float(-((action[0] - self.state[1]) ** 2))


def trader(seen):
    return 2 if seen[1] > 0.2 else 1 if seen[1] < -0.6 else 0


def masked_trader(seen, mask):
    return trader(seen) if mask[trader(seen)] else int(np.argmax(mask))


def follower(seen):
    return seen[1:]


def spare(seen):
    return {"reserve": seen[0] - 0.3, "price": seen[1]}


def named(env, **args):
    actions = ["flow"] if env is Valve else ["rest", "fill", "drain"]
    names = {"feature_names": ["level", "price"], "action_names": actions}
    return {"id": f"{__name__}:{env.__name__}", "args": args, **names}
