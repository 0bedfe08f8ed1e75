"""Controllers written by us, whose rules are known, in worlds made to mislead a learner.

A world shows a fresh random state at each step, and pays 1 for the controller's own action.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

STEPS = 20


@dataclass(frozen=True)
class Planted:
    """A controller and its world. A state has the numbers `x`, and any categories by name.

    Attributes:
        reads: The features that the rule reads: an index of `x`, or a category's name.
        leaves: Those of the smallest tree for it that we know.
        correlation: Between any two of the numbers, which are standard normal.
        alter: Changes the numbers in place, to make twins, constants and other units.
        categories: How many values each has. `flags` stands for as many MultiBinary flags.
        space, draw: For a world that shows something else: its space, and a random state of that.
    """

    rule: Callable[..., Any]
    reads: set[int | str]
    leaves: int
    numbers: int
    correlation: float = 0.0
    alter: Callable[[np.ndarray, np.random.Generator], None] | None = None
    categories: dict[str, int] = field(default_factory=dict)
    actions: gymnasium.Space = field(default_factory=lambda: spaces.Discrete(6))
    space: spaces.Dict | None = None
    draw: Callable[[np.random.Generator], dict[str, np.ndarray]] | None = None

    def act(self, seen: dict[str, Any]) -> Any:
        return self.rule(**seen)


class World(gymnasium.Env):
    def __init__(self, planted: Planted) -> None:
        self._planted, self.action_space = planted, planted.actions
        parts = {
            name: spaces.MultiBinary(count) if name == "flags" else spaces.Discrete(count)
            for name, count in planted.categories.items()
        }
        numbers = spaces.Box(-np.inf, np.inf, (planted.numbers,))
        self.observation_space = planted.space or spaces.Dict(x=numbers, **parts)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self._look(), {}

    def step(self, action):
        reward = float(np.allclose(action, self._planted.act(self._seen), atol=0.05))
        return self._look(), reward, False, False, {}

    def _look(self):
        planted, rng = self._planted, self.np_random
        if planted.draw:
            self._seen = {key: np.float32(part) for key, part in planted.draw(rng).items()}
            return self._seen
        shared, own = np.sqrt([planted.correlation, 1 - planted.correlation])
        x = shared * rng.standard_normal() + own * rng.standard_normal(planted.numbers)
        if planted.alter:
            planted.alter(x, rng)
        self._seen = {"x": x.astype(np.float32)} | {
            name: np.int8(rng.random(count) < 0.4) if name == "flags" else int(rng.integers(count))
            for name, count in planted.categories.items()
        }
        return self._seen


def twins(x, rng):
    """The last three numbers repeat the first three: exactly, in other units, and nearly."""
    x[-3:] = x[0], 32 + 1.8 * x[1], x[2] + 0.02 * rng.standard_normal()


def twins_first(x, rng):
    twins(x[::-1], rng)


def constants(x, rng):
    x[1::3] = 7


def units(x, rng):
    x[:3] = 20 + 5 * x[0], 1e5 + 3e3 * x[1], 1e-3 * x[2]


def counts(x, rng):
    x[:] = np.floor(np.exp(1.5 + 0.6 * x))


def lagged(x, rng):
    """The second half is the first, a moment earlier."""
    half = len(x) // 2
    x[half:] = x[:half] + 0.1 * x[half:]


def summed(x, rng):
    """The last numbers sum up others, and so foretell the action better than any one of those."""
    x[-2:] = x[0] + x[1] + 0.2 * x[-2], x[:4].mean()


def first(*tests):
    """A list of rules: the number of the first that holds."""
    return next((index for index, test in enumerate(tests) if test), len(tests))


def _box(*shape):
    return spaces.Box(-2, 2, shape)


# The learner was developed on these.
DEVELOPMENT = {
    "one threshold": Planted(lambda x: int(x[7] > 0.3), {7}, 2, 50, 0.9),
    "three leaves": Planted(
        lambda x: first(x[2] > 0.5, x[9] - x[17] > 0.2), {2, 9, 17}, 3, 24, 0.8
    ),
    "corner": Planted(lambda x: int(x[0] > -0.4 and x[1] > -0.2), {0, 1}, 3, 10, 0.3, summed),
    "slope": Planted(lambda x: int(x[3] + 2 * x[5] - 0.5 * x[8] > 0.4), {3, 5, 8}, 2, 40, 0.7),
    "dead band": Planted(
        lambda x: first(x[0] + 0.5 * x[1] > 0.4, x[0] + 0.5 * x[1] > -0.4),
        {0, 1},
        3,
        12,
        0.5,
        twins,
    ),
    "exclusive or": Planted(
        lambda x: int((x[0] > 0) != (x[3] > 0.2)), {0, 3}, 4, 15, 0.0, constants
    ),
    "boiler": Planted(
        lambda x: first(x[1] > 104_000, x[0] < 18, x[2] > 5e-4), {0, 1, 2}, 4, 20, 0.6, units
    ),
    "weekend": Planted(
        lambda x, day: first(day >= 5, x[1] < -0.3), {"day", 1}, 3, 8, 0.5, categories={"day": 7}
    ),
    "reorder": Planted(
        lambda x, day, promo: 0 if day in (2, 6) else int(x[0] < (9 if promo else 4)),
        {"day", "promo", 0},
        5,
        12,
        0.6,
        counts,
        {"day": 7, "promo": 2},
    ),
    "interlock": Planted(
        lambda x, flags: first(flags[2] and not flags[7], x[4] > 1),
        {"flags[2]", "flags[7]", 4},
        5,
        10,
        0.4,
        categories={"flags": 12},
    ),
    "rare alarm": Planted(lambda x: first(x[11] > 2.6, x[4] > 0), {4, 11}, 3, 30, 0.5),
    "wedge": Planted(
        lambda x: int(x[0] + x[1] > 0 and x[2] - 2 * x[3] < 1), {0, 1, 2, 3}, 3, 20, 0.5, twins
    ),
    "trend": Planted(
        lambda x: int(10 * x[0] - 9 * x[4] + 3 * x[1] - 3 * x[5] > 0),
        {0, 1, 4, 5},
        2,
        8,
        0.0,
        lagged,
    ),
    "two valves": Planted(
        lambda x: [int(x[0] > 0.5), first(x[6] < -0.5, x[6] < 0.7)],
        {0, 6},
        6,
        16,
        0.7,
        actions=spaces.MultiDiscrete([2, 3]),
    ),
    "three speeds": Planted(
        lambda x: [(-1.0, 0.25, 1.5)[first(x[2] > 0.8, x[0] - x[5] > 0)]],
        {0, 2, 5},
        3,
        18,
        0.6,
        actions=_box(1),
    ),
    "full tree": Planted(
        lambda x: (
            (first(x[3] > 0.5, x[4] > 0) if x[1] > 0 else 3 + (x[5] + x[6] > 0))
            if x[0] > -0.3
            else 5 * (x[2] > -0.6)
        ),
        set(range(7)),
        7,
        30,
        0.4,
    ),
}

# These were written after the learner, and nothing in it was changed for them.
HELD_OUT = {
    "last of fifty": Planted(lambda x: int(x[49] < -1.1), {49}, 2, 50, 0.6, twins_first),
    "ladder": Planted(lambda x: int(np.digitize(x[6], [-1, -0.2, 0.4, 1.3])), {6}, 5, 25, 0.95),
    "box": Planted(lambda x: int(abs(x[0]) < 1 and abs(x[2]) < 0.8), {0, 2}, 5, 30, 0.3, constants),
    "five terms": Planted(
        lambda x: int(x[1] - x[8] + 0.5 * x[13] + 2 * x[21] - 1.5 * x[34] > 0.25),
        {1, 8, 13, 21, 34},
        2,
        50,
        0.5,
    ),
    "largest of three": Planted(lambda x: int(x[:3].argmax()), {0, 1, 2}, 4, 14, 0.4, twins),
    "two of three": Planted(lambda x: int((x[:3] > 0.2).sum() >= 2), {0, 1, 2}, 6, 12, 0.3, summed),
    "gearbox": Planted(
        lambda x, gear, colour: int(x[3] > (-0.5, 0.2, 0.9, 0.2)[gear]),
        {"gear", 3},
        6,
        20,
        0.7,
        categories={"gear": 4, "colour": 9},
    ),
    "postcodes": Planted(
        lambda x, zone, shift: first(zone in (3, 8, 11, 17, 22), shift == 0, x[0] > 6),
        {"zone", "shift", 0},
        4,
        10,
        0.5,
        counts,
        {"zone": 24, "shift": 3},
    ),
    "switched gains": Planted(
        lambda x, flags: int(x[0] + 2 * x[1] > 0 if flags[4] else x[0] - x[2] > 0.5),
        {"flags[4]", 0, 1, 2},
        4,
        30,
        0.6,
        twins,
        {"flags": 8},
    ),
    "priorities": Planted(
        lambda x: first(x[9] > 1.5, x[3] < -1.2, x[14] > 0.9, x[0] - x[7] > 1, x[20] > 0),
        {0, 3, 7, 9, 14, 20},
        6,
        45,
        0.5,
    ),
    "three switches": Planted(
        lambda x, mode: [int(x[0] > 22), int(mode == 1 or x[1] < 98_000), int(x[0] > 22)],
        {"mode", 0, 1},
        6,
        16,
        0.8,
        units,
        {"mode": 3},
        spaces.MultiBinary(3),
    ),
    "thrusters": Planted(
        lambda x: [np.sign(x[1] - 0.9 * x[11]), 0.5 if x[4] > -0.5 else -1.5],
        {1, 4, 11},
        4,
        20,
        0.2,
        lagged,
        actions=_box(2),
    ),
}
