"""Whether a tree plays as well as its agent, from their returns on the same starts."""

from typing import Literal

import numpy as np

from protox_ray.intervals import ci95

Verdict = Literal["surpasses", "matches", "falls short"]


def verdict_of(returns: np.ndarray, agent_returns: np.ndarray, epsilon: float) -> Verdict:
    """Judge by the 95% interval of the paired difference: above 0, above −ε, or neither."""
    lead = returns - agent_returns
    lowest = lead.mean() - (ci95(lead) or 0.0)
    return "surpasses" if lowest > 0 else "matches" if lowest >= -epsilon else "falls short"
