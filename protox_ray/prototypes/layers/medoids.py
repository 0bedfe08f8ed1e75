"""Choosing a few real states that cover the rest."""

import numpy as np

# A state whose action has no medoid counts as this many typical distances from the nearest.
OTHER_ACTION_COST = 4


def pairwise_distances(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Euclidean distances (len(a), len(b))."""
    centre = b.mean(axis=0)  # centring keeps float32 from cancelling the differences away
    a, b = a - centre, b - centre
    squared = np.square(a).sum(axis=1)[:, None] - 2 * a @ b.T + np.square(b).sum(axis=1)
    return np.sqrt(np.maximum(squared, 0))


def by_action(distances: np.ndarray, labels: np.ndarray, other_labels: np.ndarray) -> np.ndarray:
    """`distances` with a surcharge between different actions."""
    return distances + OTHER_ACTION_COST * distances.mean() * (labels[:, None] != other_labels)


def medoids(distances: np.ndarray, count: int) -> np.ndarray:
    """Up to `count` points that keep the sum of everyone's distance to the nearest low.

    They are added greedily, and then each is swapped for the best alternative until none is better.
    """
    chosen: list[int] = []

    def best_beside(others: list[int]) -> int:
        nearest = distances[others].min(axis=0, initial=np.inf)
        return int(np.minimum(distances, nearest).sum(axis=1).argmin())

    for _ in range(min(count, len(distances))):
        chosen.append(best_beside(chosen))
    for _ in range(3):
        before = list(chosen)
        for position in range(len(chosen)):
            chosen[position] = best_beside(chosen[:position] + chosen[position + 1 :])
        if chosen == before:
            break
    return np.unique(chosen)


def drop_least_useful(distances: np.ndarray, count: int) -> np.ndarray:
    """The `count` columns left after dropping, one by one, the one whose loss costs least."""
    kept = np.arange(distances.shape[1])
    while len(kept) > count:
        remaining = distances[:, kept]
        two = np.partition(remaining, 1, axis=1)
        loss = np.bincount(remaining.argmin(axis=1), two[:, 1] - two[:, 0], len(kept))
        kept = np.delete(kept, loss.argmin())
    return kept
