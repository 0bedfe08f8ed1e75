"""Noticing an agent that plays worse than it should."""

import numpy as np

from protox_ray.agents.policy import Agent

# An agent is far below a mark when it misses it by this share of the mark's size.
FAR_BELOW = 0.3


def weakness(agent: Agent, returns: np.ndarray) -> tuple[str, ...]:
    """A caution if it plays badly: it may have lost something on its way here."""
    mean = float(np.mean(returns))
    marks = {
        "that its file records": agent.training_return,
        "at which the task counts as solved": agent.interface.solved,
    }
    for meaning, mark in marks.items():
        if mark is not None and mean < mark - FAR_BELOW * abs(mark):
            return (
                f"The agent earns {mean:.1f}, far below the {mark:.1f} {meaning}, so these figures "
                "may not be those of the agent that you know. The usual causes are missing "
                "VecNormalize statistics, frame stacking or wrappers, another version of the "
                "environment, a policy that needs its random actions, and too little training.",
            )
    return ()
