"""The wrappers around an environment."""

from collections.abc import Iterator

import gymnasium
from gymnasium.wrappers import OrderEnforcing, PassiveEnvChecker, TimeLimit


def layers(env: gymnasium.Env) -> Iterator[gymnasium.Env]:
    """An environment's wrappers from the outside in, and last the environment itself."""
    while isinstance(env, gymnasium.Wrapper):
        yield env
        env = env.env
    yield env


def added_wrappers(env: gymnasium.Env) -> list[gymnasium.Env]:
    """Its wrappers from the outside in, apart from ours and those of `gymnasium.make`."""
    standard = TimeLimit | OrderEnforcing | PassiveEnvChecker
    return [
        layer
        for layer in list(layers(env))[:-1]
        if not (isinstance(layer, standard) or type(layer).__module__.startswith("protox_ray."))
    ]
