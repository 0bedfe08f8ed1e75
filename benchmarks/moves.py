"""Environments with other physics and starts, and perhaps mistakes in their wiring."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium
import numpy as np

# Folders of DLR-RM/rl-trained-agents.
AGENTS = {
    "CartPole-v1": "ppo/CartPole-v1_1",
    "Pendulum-v1": "sac/Pendulum-v1_1",
    "Acrobot-v1": "dqn/Acrobot-v1_1",
    "LunarLanderContinuous-v3": "ppo/LunarLanderContinuous-v2_1",
    "HalfCheetah-v5": "sac/HalfCheetah-v3_1",
}
KINDS = ("order", "scale", "offset", "constant", "action_order", "action_scale", "delay", "rate")
FACTORS = (-1, -1, -1, 57.3, 10, 5, 0.1, 0.01)
ACTION_FACTORS = (-1, 0.25, 0.5, 3)
# Each constant of the physics is off by up to this share.
PHYSICS = 0.05
CHEETAH_STEPS = 200


class Mistake(NamedTuple):
    """`columns` are the features or actions that it touches."""

    kind: str
    columns: tuple[int, ...]
    value: Any


def home(task: str) -> gymnasium.Env:
    return gymnasium.make(task, max_episode_steps=CHEETAH_STEPS if "Cheetah" in task else None)


def moved(task: str, seed: int, mistakes: Sequence[Mistake]) -> gymnasium.Env:
    env, rng = home(task), np.random.default_rng(seed)
    world = env.unwrapped

    def off(shape: Any = None) -> Any:
        return rng.uniform(1 - PHYSICS, 1 + PHYSICS, shape)

    if hasattr(world, "model"):
        world.model.body_mass[:] *= off(world.model.nbody)
        world.model.geom_friction[:] *= off()
    for name in ("gravity", "force_mag", "length", "g", "m", "LINK_MASS_1", "LINK_MASS_2"):
        if hasattr(world, name):
            setattr(world, name, getattr(world, name) * off())
    return Miswired(env, mistakes)


class Miswired(gymnasium.Wrapper):
    """It shares no code with `protox diagnose`."""

    def __init__(self, env: gymnasium.Env, mistakes: Sequence[Mistake]) -> None:
        super().__init__(env)
        self.mistakes = {mistake.kind: mistake for mistake in mistakes}

    def reset(self, *, seed=None, options=None):
        self.queue = None
        seen, info = self.env.reset(seed=None if seed is None else seed + 12_345)
        return self.shown(seen), info

    def step(self, action):
        action, total = self.taken(action), 0.0
        if delay := self.mistakes.get("delay"):
            self.queue = [
                *(self.queue or [0 * action if np.ndim(action) else action] * delay.value),
                action,
            ]
            action = self.queue.pop(0)
        for _ in range(self.mistakes["rate"].value if "rate" in self.mistakes else 1):
            seen, reward, terminated, truncated, info = self.env.step(action)
            total += reward
            if terminated or truncated:
                break
        return self.shown(seen), total, terminated, truncated, info

    def shown(self, seen):
        seen = seen.copy()
        for kind in ("scale", "offset", "constant", "order"):
            if kind in self.mistakes:
                columns, value = list(self.mistakes[kind].columns), self.mistakes[kind].value
                match kind:
                    case "scale":
                        seen[columns] *= value
                    case "offset":
                        seen[columns] += value
                    case "constant":
                        seen[columns] = value
                    case "order":
                        seen[list(value)] = seen[columns]
        return seen

    def taken(self, action):
        if order := self.mistakes.get("action_order"):
            if np.ndim(action):
                given, action = action, np.array(action)
                action[list(order.columns)] = given[list(order.value)]
            else:
                action = dict(zip(order.value, order.columns, strict=True)).get(action, action)
        if scale := self.mistakes.get("action_scale"):
            action = np.array(action)
            action[list(scale.columns)] *= scale.value
        return action


def random_mistake(
    kind: str, spreads: np.ndarray, space: Any, rng: np.random.Generator
) -> Mistake | None:
    """None where the kind doesn't apply. `spreads` are the features' deviations at home."""
    discrete = isinstance(space, gymnasium.spaces.Discrete)
    count = (int(space.n) if discrete else space.shape[0]) if "action" in kind else len(spreads)

    def some(fewest: int, most: int) -> tuple[int, ...]:
        size = rng.integers(fewest, min(most, count) + 1)
        return tuple(sorted(rng.choice(count, size, replace=False).tolist()))

    match kind:
        case "order" | "action_order" if count > 1:
            columns = some(2, 6)
            return Mistake(
                kind, columns, tuple(np.roll(columns, rng.integers(1, len(columns))).tolist())
            )
        case "scale":
            return Mistake(kind, some(1, min(3, count // 2)), float(rng.choice(FACTORS)))
        case "offset":
            columns = some(1, 1)
            return Mistake(
                kind, columns, float(rng.choice([-1, 1]) * rng.uniform(2, 5) * spreads[columns])
            )
        case "constant":
            return Mistake(kind, some(1, 1), 0.0)
        case "action_scale" if not discrete:
            columns = some(1, 1) if rng.random() < 0.3 else tuple(range(count))
            return Mistake(kind, columns, float(rng.choice(ACTION_FACTORS)))
        case "delay":
            return Mistake(kind, (), int(rng.integers(1, 6)))
        case "rate":
            return Mistake(kind, (), int(rng.integers(2, 5)))
    return None
