"""The agent's scores as targets. They tell how close each choice was, which its action doesn't."""

import numpy as np
from scipy.special import softmax

TEMPERATURES = np.geomspace(1e-5, 1e5, 101)
SAMPLE = 2000


def soft_labels(scores: np.ndarray) -> np.ndarray:
    """The softmax of scores (steps, actions), at a temperature that suits them."""
    return softmax(scores / temperature_for(scores), axis=1).astype(np.float32)


def temperature_for(scores: np.ndarray) -> float:
    """The temperature that puts the best action halfway from chance to certainty.

    Q-values and logits come on any scale, and a nearly flat or nearly certain target says little.
    """
    sample = scores[:: 1 + len(scores) // SAMPLE]
    best = softmax(sample / TEMPERATURES[:, None, None], axis=2).max(axis=2).mean(axis=1)
    return TEMPERATURES[abs(best - (1 + 1 / scores.shape[1]) / 2).argmin()]
