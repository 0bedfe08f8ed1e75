"""What the searches maximise."""

from protox_ray.prototypes.measure.resemblance import RESEMBLANCE_SLACK

ISOMETRY_LIMIT = 0.25
PROTOTYPE_PRICE = 0.001


def default_count(action_count: int) -> int:
    """How many prototypes may remain when the user sets no limit."""
    return max(16, 2 * action_count)


def limit_penalty(resemblance: float, baseline: float, isometry_error: float = 0.0) -> float:
    """What a candidate's score loses for passing a limit: 1, and then as much as it passes it by.

    Fidelity is at most 1, so a candidate within the limits always beats one outside them.
    """
    excess = max(0.0, resemblance - baseline - RESEMBLANCE_SLACK)
    excess += max(0.0, isometry_error - ISOMETRY_LIMIT)
    return 1 + excess if excess else 0.0
