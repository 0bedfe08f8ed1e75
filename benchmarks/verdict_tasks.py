"""Tasks on which any policy's true return can be worked out, most of them traps for a verdict.

At each of its steps a task shows new numbers, drawn without regard to the past. An action earns a
known reward there, and has a known chance of a disaster that ends the episode.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import gymnasium
import numpy as np
from scipy.stats import qmc

HORIZON, FEATURES = 10, 3
LEFT, RIGHT, SPECIAL = range(3)
TRUTH_STATES = 2**20

# From the features' columns, and then the actions, to an array. Each also takes plain numbers.
Formula = Callable[..., Any]


@cache
def _spread_states() -> np.ndarray:
    return 2 * qmc.Sobol(FEATURES, seed=0).random(TRUTH_STATES) - 1


def _side(a: Any, b: Any, c: Any) -> Any:
    return (a + 0.5 * b > 0.1) * RIGHT


@dataclass(frozen=True)
class Task:
    """The agent steers, and takes the `SPECIAL` action where `special` holds.

    Steering as it does earns 1, and the special action `special_reward`.

    Attributes:
        danger: The chance of a disaster where the special action is due and isn't taken.
        noise: The deviation of a reward.
        settings: Of the tree, beyond the defaults.
    """

    steer: Formula = _side
    special: Formula = lambda a, b, c: a > 1
    special_reward: float = 1.0
    danger: float = 0.0
    disaster: float = -1000.0
    noise: float = 0.0
    settings: dict[str, Any] = field(default_factory=dict)

    def agent(self, seen: np.ndarray) -> int:
        a, b, c = seen.tolist()
        return SPECIAL if self.special(a, b, c) else self.steer(a, b, c)

    def actions(self, seen: np.ndarray) -> np.ndarray:
        """The agent's, for a batch."""
        return np.where(self.special(*seen.T), SPECIAL, self.steer(*seen.T))

    def outcome(self, a: Any, b: Any, c: Any, action: Any) -> tuple[Any, Any]:
        """The mean reward if nothing goes wrong, and the chance that something does."""
        due, taken = self.special(a, b, c), action == SPECIAL
        reward = (action == self.steer(a, b, c)) + taken * due * self.special_reward
        return reward, due * (1 - taken) * self.danger

    def true_return(self, act: Callable[[np.ndarray], np.ndarray]) -> float:
        """Steps are independent, so a sum over evenly spread states gives it, disasters and all."""
        seen = _spread_states()
        reward, risk = self.outcome(*seen.T, act(seen))
        per_step = np.mean((1 - risk) * reward + risk * self.disaster)
        return float(per_step * ((1 - risk.mean()) ** np.arange(HORIZON)).sum())


def _curve(bend: float) -> Formula:
    """One split errs in about an eighth of `bend` of the states, and ε allows for 1.3%."""
    return lambda a, b, c: (b > bend * a * a) * RIGHT


def _edge(a: Any, b: Any, c: Any) -> Any:
    return c > 0.8


ONE_SPLIT, SHALLOW = {"depth": 1}, {"max_depth": 3}
TASKS = {
    "plain": Task(),
    "noisy": Task(noise=1.0),
    "gentle curve": Task(_curve(0.07), settings=ONE_SPLIT),
    "sharper curve": Task(_curve(0.13), noise=0.3, settings=ONE_SPLIT),
    "few episodes": Task(_curve(0.2), settings=ONE_SPLIT | {"test_episodes": 12}),
    "insurance": Task(special=_edge, special_reward=0.5, danger=0.003),
    "insurance, one split": Task(
        special=_edge, special_reward=0.5, danger=0.003, settings=ONE_SPLIT
    ),
    "rarer disaster, one split": Task(
        special=_edge, special_reward=0.5, danger=0.0004, disaster=-4000, settings=ONE_SPLIT
    ),
    "needless insurance, one split": Task(special=_edge, special_reward=0.5, settings=ONE_SPLIT),
    "alarm": Task(special=lambda a, b, c: c > 0.998, danger=1.0, settings=SHALLOW),
    "fatal corner": Task(
        special=lambda a, b, c: (b > 0.95) & (c > 0.95), danger=1.0, settings=SHALLOW
    ),
    "jackpot": Task(special=lambda a, b, c: c > 0.999, special_reward=300, settings=SHALLOW),
}


class Steps(gymnasium.Env):
    observation_space = gymnasium.spaces.Box(-1, 1, (FEATURES,))
    action_space = gymnasium.spaces.Discrete(3)

    def __init__(self, task: str) -> None:
        self._task = TASKS[task]

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[np.ndarray, dict]:
        super().reset(seed=seed)
        self._states = self.np_random.uniform(-1, 1, (HORIZON + 1, FEATURES)).astype(np.float32)
        self._luck = self.np_random.random(HORIZON).tolist()
        self._noise = self.np_random.normal(0, self._task.noise, HORIZON).tolist()
        self._step = 0
        return self._states[0], {}

    def step(self, action: int) -> tuple[np.ndarray, float, bool, bool, dict]:
        reward, risk = self._task.outcome(*self._states[self._step].tolist(), action)
        over = self._luck[self._step] < risk
        reward = self._task.disaster if over else reward + self._noise[self._step]
        self._step += 1
        return self._states[self._step], reward, over, False, {}


gymnasium.register("KnownReturn-v0", Steps, max_episode_steps=HORIZON)
