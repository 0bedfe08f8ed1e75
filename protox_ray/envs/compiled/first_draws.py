"""The first random numbers of very many seeds at once.

Seeding one NumPy generator takes longer than a compiled episode. This follows NumPy's published
recipe (`SeedSequence`, then O'Neill's PCG64) on whole arrays; the tests hold it to NumPy's.
"""

from collections.abc import Callable, Sequence
from itertools import permutations

import numpy as np

_PCG_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645


def first_uniforms(seeds: Sequence[int], count: int) -> np.ndarray:
    """`default_rng(seed).random(count)` for each seed under 2³², as (seeds, count)."""
    start, stream = _spread(np.array(seeds, np.uint32))
    increment = stream * 2 + 1
    state = (increment + start) * _PCG_MULTIPLIER + increment
    draws = np.empty((len(seeds), count))
    for column in draws.T:
        state = (state * _PCG_MULTIPLIER + increment) & (2**128 - 1)
        high, low = (state >> 64).astype(np.uint64), (state & (2**64 - 1)).astype(np.uint64)
        folded, turn = high ^ low, high >> 58
        column[:] = ((folded >> turn | folded << (64 - turn)) >> 11) / 2**53
    return draws


def _spread(seeds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each seed as two integers of 128 bits."""
    stir = _hasher(0x43B0D7E5, 0x931E8875)
    pool = [stir(seeds * (place == 0)) for place in range(4)]
    for source, target in permutations(range(4), 2):
        mixed = pool[target] * 0xCA01F9DD - stir(pool[source]) * 0x4973F715
        pool[target] = mixed ^ mixed >> 16
    words = np.column_stack(list(map(_hasher(0x8B51F9DD, 0x58F38DED), pool * 2)))
    a, b, c, d = words.astype("<u4").view("<u8").T.astype(object)
    return a << 64 | b, c << 64 | d


def _hasher(key: int, multiplier: int) -> Callable[[np.ndarray], np.ndarray]:
    """A hash of 32-bit words whose key moves on with every call."""

    def hashed(words: np.ndarray) -> np.ndarray:
        nonlocal key
        words, key = words ^ key, key * multiplier % 2**32
        words = words * key
        return words ^ words >> 16

    return hashed
