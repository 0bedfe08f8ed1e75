"""Where all randomness comes from. Seeds belong to episodes and fits, never to workers."""

import random
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from enum import IntEnum

import numpy as np


class DataSplit(IntEnum):
    """Models learn on TRAIN, every choice is made on SELECT, and only TEST is reported."""

    TRAIN = 0
    SELECT = 1
    TEST = 2


class Purpose(IntEnum):
    """Random streams other than episodes, numbered on from `DataSplit` so that none coincide."""

    SAMPLES = 3
    FIT = 4
    REFINEMENT = 5
    NOISE = 6
    MENDING = 7
    STRESS = 8
    DEPENDENCE = 9
    CHANGES = 10


def episode_seeds(
    seed: int, split: DataSplit, count: int, start: int = 0, *, copies: int = 1
) -> list[int]:
    """Reset seeds for a split's episodes. The low two bits of a draw hold it, so none is shared.

    Args:
        copies: A vector environment's. Each draw then gives the seeds of one whole batch.
    """
    batches, spare_bits = (
        range(start // copies, -(-(start + count) // copies)),
        (copies - 1).bit_length(),
    )
    draws = (int(np.random.SeedSequence([seed, split, b]).generate_state(1)[0]) for b in batches)
    firsts = [((draw >> 3 + spare_bits) << 2 | split) * copies for draw in draws]
    return [firsts[i // copies - batches.start] + i % copies for i in range(start, start + count)]


def many_seeds(seed: int, split: DataSplit, count: int) -> list[int]:
    """Further reset seeds of a split, drawn all at once, for where there are too many to number."""
    draws = generator(seed, Purpose.STRESS, split).choice(2**29, count, replace=False)
    return (draws << 2 | split).tolist()


def seat_seed(seed: int, seat: str) -> int:
    """For what one seat draws in the game that reset with `seed`."""
    return int(np.random.SeedSequence([seed, *seat.encode()]).generate_state(1)[0])


def generator(seed: int, purpose: Purpose, *key: int) -> np.random.Generator:
    """An independent random stream for each seed, purpose and key."""
    return np.random.default_rng([seed, purpose, *key])


def seed_global_generators(seed: int) -> None:
    """For environments and agents that draw from Python's, NumPy's or torch's own."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if torch := sys.modules.get("torch"):
        torch.default_generator.manual_seed(seed % 2**64)
        if torch.cuda.is_initialized():
            torch.cuda.manual_seed_all(seed % 2**64)


@contextmanager
def restoring_global_generators() -> Iterator[None]:
    """The program that called us draws the same numbers afterwards as if it hadn't."""
    torch = sys.modules.get("torch")
    python, numpy = random.getstate(), np.random.get_state()
    tensor = torch.get_rng_state() if torch else None
    try:
        yield
    finally:
        random.setstate(python)
        np.random.set_state(numpy)
        if torch:
            torch.set_rng_state(tensor)
