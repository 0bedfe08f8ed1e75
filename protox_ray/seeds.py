"""Where all randomness comes from. Seeds belong to episodes and fits, never to workers."""

from enum import IntEnum

import numpy as np


class Split(IntEnum):
    """Models learn on TRAIN, every choice is made on SELECT, and only TEST is reported."""

    TRAIN = 0
    SELECT = 1
    TEST = 2


class Purpose(IntEnum):
    """Random streams other than episodes, numbered on from `Split` so that none coincide."""

    SAMPLES = 3
    FIT = 4
    REFINEMENT = 5
    NOISE = 6
    MENDING = 7
    STRESS = 8
    DEPENDENCE = 9


def episode_seeds(seed: int, split: Split, count: int, start: int = 0) -> list[int]:
    """Reset seeds for a split's episodes. The low two bits hold the split, so none is shared."""
    draws = (
        int(np.random.SeedSequence([seed, split, index]).generate_state(1)[0])
        for index in range(start, start + count)
    )
    return [(draw >> 3) << 2 | split for draw in draws]


def many_seeds(seed: int, split: Split, count: int) -> list[int]:
    """Further reset seeds of a split, drawn all at once, for where there are too many to number."""
    draws = generator(seed, Purpose.STRESS, split).choice(2**29, count, replace=False)
    return (draws << 2 | split).tolist()


def generator(seed: int, purpose: Purpose, *key: int) -> np.random.Generator:
    """An independent random stream for each seed, purpose and key."""
    return np.random.default_rng([seed, purpose, *key])
