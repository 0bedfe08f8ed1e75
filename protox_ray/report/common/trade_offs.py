"""What each search wants more and less of, and the front of the trials that do best at both."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class TradeOff:
    """A search trades `gain`, of which more is better, against each of `costs`."""

    title: str
    gain: str
    costs: tuple[str, ...]


TRADE_OFFS = {
    "tree": TradeOff("Tree", "select_return", ("parameters",)),
    "encoder": TradeOff("Encoder", "neighbour_accuracy", ("resemblance",)),
    "protox": TradeOff("Prototype", "fidelity", ("count", "resemblance")),
}


def front(points: np.ndarray) -> np.ndarray:
    """Of (cost, gain) rows, those that no other row beats, by rising cost."""
    ordered = points[np.lexsort((-points[:, 1], points[:, 0]))]
    best_before = np.append(-np.inf, np.maximum.accumulate(ordered[:-1, 1]))
    return ordered[ordered[:, 1] > best_before]
