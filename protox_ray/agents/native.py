"""Between our batches and the observations and actions that an agent knows."""

from typing import Any

import numpy as np
from gymnasium import Space, spaces

from protox_ray.envs.actions import Actions, DiscreteActions, Quantities, actions_of
from protox_ray.envs.batches.starting import first_batches
from protox_ray.envs.interface import Interface
from protox_ray.errors import ProtoxError

NOT_STARTED = "The agent has a memory, so it can't be asked about a state outside an episode."


def native_batch(space: Space, states: np.ndarray) -> Any:
    """A batch of our states in the environment's own form: an array, or a dict or tuple of them."""
    if isinstance(space, spaces.Box | spaces.MultiBinary):
        shaped = states.reshape(len(states), *space.shape)
        typed = shaped.astype(space.dtype, copy=False)
        # An environment may show fractions, or large numbers, where its space says that it won't.
        return (
            typed
            if typed is shaped or typed.dtype.kind == "f" or (typed == shaped).all()
            else shaped
        )
    if isinstance(space, spaces.Discrete):
        return states.argmax(axis=1) + space.start
    if isinstance(space, spaces.MultiDiscrete):
        blocks = np.split(states, np.cumsum(space.nvec)[:-1], axis=1)
        chosen = np.stack([block.argmax(axis=1) for block in blocks], axis=1)
        return (chosen.reshape(len(states), *space.shape) + space.start).astype(space.dtype)
    assert isinstance(space, spaces.Dict | spaces.Tuple)
    parts = list(space.values() if isinstance(space, spaces.Dict) else space)
    columns = np.split(states, np.cumsum([spaces.flatdim(part) for part in parts])[:-1], axis=1)
    batches = [native_batch(part, block) for part, block in zip(parts, columns, strict=True)]
    return (
        dict(zip(space, batches, strict=True)) if isinstance(space, spaces.Dict) else tuple(batches)
    )


def as_learnt(space: Space, recorded: Space) -> Space:
    """An environment's observations as a library saw them, given the space that it recorded.

    Libraries count choices from 0, and are often given other spaces flattened.
    """
    if isinstance(recorded, spaces.Box) and recorded.shape == (spaces.flatdim(space),):
        return spaces.flatten_space(space)
    return from_zero(space)


def from_zero(space: Space) -> Space:
    """`space` with each choice in it counted from 0."""
    if isinstance(space, spaces.Dict):
        return spaces.Dict([(key, from_zero(part)) for key, part in space.items()])
    if isinstance(space, spaces.Tuple):
        return spaces.Tuple(map(from_zero, space))
    if isinstance(space, spaces.MultiDiscrete):
        return spaces.MultiDiscrete(space.nvec, space.nvec.dtype.type)
    return spaces.Discrete(int(space.n)) if isinstance(space, spaces.Discrete) else space


def refuse_shifted(recorded: Space, agent: object) -> None:
    """A library gives its network's index as the action, wherever the space says it starts."""
    if np.any(start := getattr(recorded, "start", 0)):
        raise ProtoxError(
            f"{agent} was trained on a {type(recorded).__name__} space that starts at {start}, but "
            "its library counts from 0, so there is no telling what it learnt. Train it inside a "
            "wrapper that counts from 0, as `protox train` does."
        )


def same_choices(recorded: Space, offered: Actions) -> bool:
    """Whether a library's discrete actions stand for these: as many parts, with as many values."""
    if not isinstance(recorded, spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary):
        return False
    theirs = actions_of(recorded)
    return (
        isinstance(theirs, DiscreteActions)
        and isinstance(offered, DiscreteActions)
        and theirs.shape == offered.shape
        and list(map(len, theirs.parts)) == list(map(len, offered.parts))
    )


def lowest_choice(actions: Actions) -> np.ndarray:
    """What to add to a library's actions, which count from 0, to get the environment's."""
    if not isinstance(actions, DiscreteActions):
        return np.zeros(actions.shape, np.int8)
    return np.reshape([part.values[0] for part in actions.parts], actions.shape)


def from_unit(space: Quantities, actions: np.ndarray) -> np.ndarray:
    """Actions in −1..1 stretched to their bounds."""
    low, high = (bound.astype(np.float32) for bound in space.bounds())
    return low + (actions.reshape(len(actions), -1) + 1) * (high - low) / 2


def has_mask(interface: Interface) -> bool:
    """Whether the environment says which actions it allows. Only a reset tells."""
    with first_batches(interface) as batches:
        batch = next(batches)
        return batch.masks(batch.observe()[1]) is not None
