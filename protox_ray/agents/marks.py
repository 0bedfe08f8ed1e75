"""Noticing an agent that plays worse than it should."""

import numpy as np

from protox_ray.agents.policy import Agent
from protox_ray.progress import log

# An agent is far below a mark when it misses it by this share of the mark's size.
FAR_BELOW = 0.3


def warn_if_weak(agent: Agent, returns: np.ndarray) -> None:
    """We would be explaining the wrong thing if the agent had lost something on its way here."""
    mean = float(np.mean(returns))
    marks = {
        "that its file records": agent.home_return,
        "at which the task counts as solved": agent.interface.solved,
    }
    for meaning, mark in marks.items():
        if mark is not None and mean < mark - FAR_BELOW * abs(mark):
            log.warning(
                "The agent earns %.1f, far below the %.1f %s. The usual causes are missing "
                "VecNormalize statistics, frame stacking or wrappers, another version of the "
                "environment, a policy that needs its random actions, and too little training.",
                mean,
                mark,
                meaning,
            )
            return
