"""Tasks whose rules are short only through a view or a history."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Ring(gymnasium.Env):
    """Pays 1 for answering whether a point is near its goal. Actions 1 and 2 both say yes."""

    observation_space = spaces.Dict(goal=spaces.Box(-1, 1, (2,)), place=spaces.Box(-1, 1, (2,)))
    action_space = spaces.Discrete(3)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._ask()

    def step(self, action):
        reward = float(bool(action) == (self.distance < 1))
        observation, info = self._ask()
        return observation, reward, False, False, info

    def _ask(self):
        goal, place = self.np_random.uniform(-1, 1, (2, 2)).astype(np.float32)
        self.distance = float(np.linalg.norm(goal - place))
        return {"goal": goal, "place": place}, {"luck": self.np_random.random()}


def near(seen):
    return int(np.linalg.norm(seen["goal"] - seen["place"]) < 1)


def near_either_way(seen):
    """Says yes in one of two ways, by a digit that no tree could follow."""
    return near(seen) * (1 + int(abs(seen["goal"][0]) * 1000) % 2)


def surroundings(observation, info, env):
    return {
        "offset": observation["goal"] - observation["place"],
        "distance": env.unwrapped.distance,
        "lucky": info["luck"] > 0.5,
    }


class Echo(gymnasium.Env):
    """Pays 1 for the sign of the number that was shown two steps ago, or else of the first."""

    observation_space = spaces.Box(-1, 1, (2,))
    action_space = spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self._shown = []
        return self._show(), {}

    def step(self, action):
        reward = float(action == (self._shown[-3:][0][0] > 0))
        return self._show(), reward, False, False, {}

    def _show(self):
        self._shown.append(self.np_random.uniform(-1, 1, 2).astype(np.float32))
        return self._shown[-1]


class Recalls:
    def reset(self):
        self.seen = []

    def __call__(self, seen):
        self.seen.append(seen)
        return int(self.seen[-3:][0][0] > 0)


recalls = Recalls()

for task in Ring, Echo:
    gymnasium.register(f"{task.__name__}-v0", task, max_episode_steps=20)
RING, ECHO = "tests.trees.sights:Ring-v0", "tests.trees.sights:Echo-v0"
