"""Whether a model's maps mark the agent's reasons: blank what they mark, and ask the agent."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from protox_ray.agents.policy import Policy
from protox_ray.envs.observations.parts import States
from protox_ray.intervals import share_ci95
from protox_ray.prototypes.explain.attribution import Attribution
from protox_ray.prototypes.explain.maps import busyness, patches

# Shares of the pixels, each twice the last. On Atari that is 9 pixels to 282; with more, any map
# that finds what moves has blanked all of it.
BLANKED = (1 / 800, 1 / 400, 1 / 200, 1 / 100, 1 / 50, 1 / 25)


def blanking_test(
    attribution: Attribution,
    model: Policy,
    agent: Policy,
    states: Sequence[States],
    episodes: np.ndarray,
) -> dict[str, Any]:
    """For four kinds of map, the area under the deletion curve (Petsiuk et al., 2018).

    The background is put over the pixels that a map rates highest, in all cameras together. The
    figure is how often the agent's action then changes, as a mean over the `BLANKED` shares. The
    maps are the `model`'s, the `agent`'s own, the `busiest` pixels, and one of `random` effects.
    """
    background, rng = attribution.background, np.random.default_rng(0)
    mappers = {
        "model": lambda state: attribution.maps(model, state),
        "agent": lambda state: attribution.maps(agent, state),
        "busiest": lambda state: busyness(state, background),
        "random": lambda state: _random_patches(state, rng),
    }
    figures: dict[str, Any] = {"states": len(states), "blanked": BLANKED}
    taken = np.concatenate([agent.decide(state).actions for state in states])
    for name, maps_of in mappers.items():
        acted = np.array(
            [agent.decide(_blanked(s, maps_of(s), background)).actions for s in states]
        )
        changed = np.mean(
            [attribution.actions.differ(each, taken) for each in acted.swapaxes(0, 1)], axis=0
        )
        figures[name] = float(changed.mean())
        figures[f"{name}_ci95"] = share_ci95(changed, episodes)
    return figures


def _random_patches(state: States, rng: np.random.Generator) -> list[np.ndarray]:
    maps = [np.zeros(picture.shape[-2:]) for picture in state.pictures]
    for found in maps:
        for patch in patches(found.shape):
            found[patch] = rng.random()
    return maps


def _blanked(state: States, maps: Sequence[np.ndarray], background: States) -> States:
    """A copy of the state for each of the `BLANKED` shares."""
    pixels = np.concatenate([found.ravel() for found in maps])
    ranks = np.empty(len(pixels), int)
    ranks[np.argsort(-pixels, kind="stable")] = np.arange(len(pixels))
    marked = ranks < np.ceil(np.multiply(BLANKED, len(pixels)))[:, None]
    by_camera = np.split(marked, np.cumsum([found.size for found in maps])[:-1], axis=1)
    copies = state[np.zeros(len(BLANKED), int)]
    for pictures, ground, mask in zip(copies.pictures, background.pictures, by_camera, strict=True):
        np.copyto(pictures, ground, where=mask.reshape(-1, 1, *ground.shape[-2:]))
    return copies
