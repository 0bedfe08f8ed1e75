"""The spaces in an SB3 zip, rebuilt from their printed summaries, so that `gym` isn't needed."""

import ast
import re
from math import prod
from typing import Any

import numpy as np
from gymnasium import Space, spaces

from protox_ray.errors import ProtoxError

# A part of a Dict, as `'key': Kind(arguments)` or `('key', Kind(arguments))`.
_PART = re.compile(r"""((['"])(?:\\.|(?!\2).)*\2)[:,] (\w+)\(((?:[^()]|\([^()]*\))*)\)""")
_BOX = re.compile(r"([^,]*), ([^,]*), \((.*)\), (\w+)")


def space_from_summary(summary: dict[str, Any]) -> Space:
    """The space whose attributes these are. They tell its kind even where it is a subclass."""
    shape = summary.get("_shape", summary.get("shape"))
    if "spaces" in summary:
        parts = _PART.findall(summary["spaces"])
        return spaces.Dict(
            [(ast.literal_eval(key), _part(kind, rest)) for key, _, kind, rest in parts]
        )
    if "low" in summary:
        return _box(summary["low"], summary["high"], shape, summary["dtype"])
    if "nvec" in summary:
        return _choices("MultiDiscrete", summary["nvec"], summary.get("start", 0))
    kind = "MultiBinary" if _whole_numbers(shape) else "Discrete"
    return _choices(kind, summary["n"], summary.get("start", 0))


def is_image(space: Space) -> bool:
    """Whether SB3 takes it for a picture: it then puts the channels first and divides by 255."""
    return (
        isinstance(space, spaces.Box)
        and (len(space.shape), space.dtype) == (3, np.uint8)
        and bool((space.low == 0).all() and (space.high == 255).all())
    )


def _part(kind: str, arguments: str) -> Space:
    if box := _BOX.fullmatch(arguments):
        return _box(*box.groups())
    counts, _, start = arguments.partition("start=")
    return _choices(kind, counts, start or 0)


def _box(low: str, high: str, shape: Any, dtype: str) -> spaces.Box:
    """Only bytes and float32 keep their type: any other bounds fit in float64."""
    shape, bounds = tuple(_whole_numbers(shape)), []
    kind: Any = {"uint8": np.uint8, "float32": np.float32}.get(dtype, np.float64)
    for text, widest in ((low, np.min), (high, np.max)):
        words = re.sub(r"[][]|\.\.\.", " ", text).replace("True", "1").replace("False", "0").split()
        printed = np.array(words, float)  # NumPy leaves out the middle of a long array
        whole = printed.size == prod(shape)
        bounds.append(printed.reshape(shape) if whole else np.full(shape, widest(printed)))
    # The old `gym` turned an infinite upper bound of whole numbers into the lowest one.
    return spaces.Box(bounds[0].astype(kind), np.maximum(*bounds).astype(kind), dtype=kind)


def _choices(kind: str, counts: Any, start: Any) -> Space:
    sizes, starts = _whole_numbers(counts), _whole_numbers(start)
    if kind == "Discrete":
        return spaces.Discrete(sizes[0], start=starts[0])
    if kind == "MultiDiscrete":
        return spaces.MultiDiscrete(sizes, start=np.broadcast_to(starts, len(sizes)).copy())
    if kind == "MultiBinary":
        return spaces.MultiBinary(sizes if len(sizes) > 1 else sizes[0])
    raise ProtoxError(f"The agent sees a {kind} inside a Dict, which isn't supported.")


def _whole_numbers(printed: Any) -> list[int]:
    """Those in a number, a list or their text. The 64 of `np.int64(3)` is none."""
    return [int(word) for word in re.findall(r"-?\b\d+", str(printed))]
