"""`--error NAME=SIZE`: how far off a policy may read a feature."""

import math
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import BeforeValidator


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
