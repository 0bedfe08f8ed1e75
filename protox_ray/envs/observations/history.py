"""States that also hold the last few steps: a step's own features, then those of each earlier one.

Steps before an episode's first are copies of that one, so nothing seems to have changed.
"""

from collections.abc import Sequence

import numpy as np

from protox_ray.envs.observations.nearest import inputs_in
from protox_ray.envs.observations.spaces import MAX_FEATURES, Feature
from protox_ray.errors import ProtoxError


def with_history(features: Sequence[Feature], history: int) -> tuple[Feature, ...]:
    """`speed`, and then `speed[t-1]` and so on."""
    earlier = [_earlier(feature, lag) for lag in range(1, history + 1) for feature in features]
    if len(features) + len(earlier) > MAX_FEATURES:
        raise ProtoxError(
            f"--history {history} makes {len(features) + len(earlier):,} features, which is past "
            f"the limit of {MAX_FEATURES:,}."
        )
    if taken := {feature.name for feature in features} & {feature.name for feature in earlier}:
        raise ProtoxError(f"There is a feature {min(taken)!r} already, so leave out --history.")
    return (*features, *earlier)


def _earlier(feature: Feature, lag: int) -> Feature:
    """The mark goes after a category's name, and before its value: `weekday[t-1]=Sat`."""
    marks_value = feature.equals is not None and "=" in feature.name
    stem, sign, value = feature.name.partition("=") if marks_value else (feature.name, "", "")
    return feature.replace(name=f"{stem}[t-{lag}]{sign}{value}", path=(f"t-{lag}", *feature.path))


def without_history(features: Sequence[Feature], history: int) -> tuple[Feature, ...]:
    inputs = inputs_in(features)
    return inputs[: len(inputs) // (history + 1)]


def recalled(states: np.ndarray, steps: np.ndarray, history: int) -> np.ndarray:
    """Each row joined with those before it, given its step in its episode."""
    rows = np.arange(len(states))
    return np.hstack([states[rows - np.minimum(lag, steps)] for lag in range(history + 1)])
