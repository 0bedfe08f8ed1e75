"""`--error NAME=SIZE`: how far off a policy may read a feature."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

import numpy as np
from pydantic import BeforeValidator

from protox_ray.envs.observations.categories import categories_of
from protox_ray.envs.observations.nearest import nearest_in
from protox_ray.errors import ProtoxError
from protox_ray.requirements.names import Names, nearest


def errors_of(given: Any) -> dict[str, float]:
    """From `soc=0.03`, a list of such, or a mapping. A mistake raises ValueError."""
    if not isinstance(given, Mapping):
        texts = given if isinstance(given, list | tuple) else [given]
        pairs = [str(text).rpartition("=")[::2] for text in texts]
        if len(given := {name.strip(" `"): size for name, size in pairs}) < len(pairs):
            raise ValueError("give each feature's error once")
    for name, size in given.items():
        if not name or not 0 <= _number(size) < math.inf:
            raise ValueError("write NAME=SIZE, with a size of 0 or more, as in soc=0.03")
    return {str(name): float(size) for name, size in given.items()}


def _number(size: Any) -> float:
    try:
        return float(size)
    except (TypeError, ValueError):
        return math.nan


# For a setting.
ReadingErrors = Annotated[dict[str, float], BeforeValidator(errors_of)]


def error_sizes(names: Names, errors: Mapping[str, float]) -> np.ndarray:
    """How far off each feature may be read. A reading stays as wrong in the tree's history."""
    features = [feature.name for feature in names.features]
    if errors and not features:
        raise ProtoxError("--error is for features, and this policy sees pictures.")
    categories, sizes = categories_of(names.features), np.zeros(len(features))
    for name, size in errors.items():
        columns = [c for c, each in enumerate(features) if name in (each, each.partition("[t-")[0])]
        if any(column in categories for column in columns):
            raise ProtoxError(f"--error is for numbers, and {name} marks a category or a flag.")
        if not columns:
            raise ProtoxError(f"--error: the policy reads no {name!r}. {nearest(name, features)}")
        if made := [f.name for f in nearest_in(names.features) if f.sources.intersection(columns)]:
            raise ProtoxError(
                f"--error: the tree works out “{made[0]}” from {name}, and a proof can't follow an "
                "error through that. Give the error of that feature instead."
            )
        sizes[columns] = np.maximum(sizes[columns], size)
    return sizes
