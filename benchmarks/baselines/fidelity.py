"""How often a baseline agrees with the agent."""

import numpy as np

from protox_ray.agents.policy import Policy
from protox_ray.prototypes.demonstrations import LabelledSteps
from protox_ray.workers import chunks

BATCH = 256


def choices(policy: Policy, steps: LabelledSteps) -> np.ndarray:
    """A pixel policy's action at each step. A repeated state is shown to it once."""
    _, first, inverse = np.unique(steps.states.identities(), return_index=True, return_inverse=True)
    (pixels,) = steps.states.cameras
    chosen = [policy.act(pixels[np.array(rows)]) for rows in chunks(first.tolist(), BATCH)]
    return np.concatenate(chosen)[inverse]


def agreement(policy: Policy, steps: LabelledSteps) -> np.ndarray:
    return choices(policy, steps) == steps.labels
