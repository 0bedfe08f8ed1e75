"""A sled that is steered to the middle of a plane, and the mistakes that a move can bring."""

import gymnasium
import numpy as np

STEPS = 40
FEATURES, ACTIONS = ["x", "y", "vx", "vy"], ["east", "north"]
PUSHES = np.array([[1, 0], [-1, 0], [0, 1], [0, -1]])


class Sled(gymnasium.Env):
    """The two axes differ, so that no mistake is the mirror image of another."""

    observation_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,))

    def __init__(self, drag=0.1, tick=0.2, discrete=False, spread=1.0):
        self.drag, self.tick, self.spread = drag, tick, spread
        box = gymnasium.spaces.Box(-9, 9, (2,))
        self.action_space = gymnasium.spaces.Discrete(4) if discrete else box

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.place = self.np_random.uniform([0.5, -3], [1.5, -1]) * self.spread
        self.speed, self.time = np.zeros(2), 0
        return self.seen(), {}

    def step(self, action):
        push = action * np.array([1, 0.6]) if np.ndim(action) else 2 * PUSHES[action] * [1, 0.6]
        self.speed = self.speed + self.tick * (push - self.drag * self.speed)
        self.place = self.place + self.tick * self.speed
        return self.seen(), float(np.exp(-4 * (self.place**2).sum())), False, False, {}

    def seen(self):
        return np.concatenate([self.place, self.speed], dtype=np.float32)


class Miswired(gymnasium.Wrapper):
    def __init__(self, env, order=(0, 1, 2, 3), scale=1, offset=0, motors=None, gain=1, delay=0):
        super().__init__(env)
        self.order, self.scale, self.offset = list(order), np.float32(scale), np.float32(offset)
        self.motors, self.gain, self.delay = motors, np.array(gain), delay

    def reset(self, **given):
        self.queue = [np.zeros(2)] * self.delay
        seen, info = self.env.reset(**given)
        return self.shown(seen), info

    def step(self, action):
        if np.ndim(action):
            action = self.gain * action[self.motors or slice(None)]
        elif self.motors:
            action = self.motors[action]
        self.queue.append(action)
        seen, *rest = self.env.step(self.queue.pop(0))
        return self.shown(seen), *rest

    def shown(self, seen):
        return (seen * self.scale + self.offset)[self.order]


def home(**physics):
    return gymnasium.wrappers.TimeLimit(Sled(**physics), STEPS)


def moved(drag=0.12, tick=0.2, discrete=False, **mistakes):
    """A little more drag, and other starts."""
    sled = Sled(drag, tick, discrete, spread=1.05)
    return Miswired(gymnasium.wrappers.TimeLimit(sled, round(STEPS * 0.2 / tick)), **mistakes)


def pilot(seen):
    return np.clip(-5 * seen[..., :2] - 4 * seen[..., 2:], -9, 9)


def switcher(seen):
    return int((PUSHES @ (-seen[:2] - 0.7 * seen[2:])).argmax())
