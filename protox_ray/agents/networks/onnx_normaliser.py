"""The normaliser that an ONNX graph begins with, if it has one.

The `onnx` package is optional and slow to import, so the few fields that this needs are read by
their numbers in onnx.proto.
"""

from collections import defaultdict
from typing import Any

import numpy as np
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

_GRAPH, _NODES, _INITIALISERS = 7, 1, 5
_INPUTS, _OUTPUTS, _OPERATOR, _ATTRIBUTES, _TENSOR = 1, 2, 4, 5, 5
_TYPE, _FLOATS, _NAME, _BYTES, _DOUBLES = 2, 4, 8, 9, 10
_TYPES = {1: "<f4", 10: "<f2", 11: "<f8"}

_PASSING = {b"Identity", b"Cast", b"Flatten", b"Reshape", b"Squeeze", b"Unsqueeze", b"Concat"}
_ARITHMETIC: dict[bytes, Any] = {
    b"Add": np.add,
    b"Sub": np.subtract,
    b"Mul": np.multiply,
    b"Div": np.divide,
    b"Sqrt": np.sqrt,
    b"Reciprocal": np.reciprocal,
}


def normaliser_in(model: bytes, name: str, size: int) -> tuple[np.ndarray, np.ndarray] | None:
    """The mean and deviation by which the input `name`, of `size` numbers, is standardised."""
    graph = _fields(_fields(model)[_GRAPH][0])
    tensors = map(_fields, graph[_INITIALISERS])
    constants = {tensor[_NAME][0]: _numbers(tensor, size) for tensor in tensors}
    # What the graph has made so far of an input of all 0 and of all 1.
    latest, images = name.encode(), np.array([np.zeros(size), np.ones(size)])
    for node in map(_fields, graph[_NODES]):
        (operator,), inputs, output = node[_OPERATOR], node[_INPUTS], node[_OUTPUTS][0]
        values = [images if each == latest else constants.get(each) for each in inputs]
        made = None
        if operator == b"Constant" and (held := _fields(node[_ATTRIBUTES][0])[_TENSOR]):
            made = _numbers(_fields(held[0]), size)
        elif operator in _PASSING and (operator != b"Concat" or len(inputs) == 1):
            made = values[0]
        elif operator in _ARITHMETIC and all(value is not None for value in values):
            with np.errstate(all="ignore"):
                made = _ARITHMETIC[operator](*values)
        if latest not in inputs:
            constants[output] = made
        elif made is not None:
            latest, images = output, made
        elif operator != b"Shape":
            break
    shifts, slopes = images[0], images[1] - images[0]
    # One factor for all is a change of units, and says nothing of any feature's spread.
    if not (
        np.isfinite(images).all() and shifts.any() and np.ptp(slopes) > 1e-6 * abs(slopes).max()
    ):
        return None
    with np.errstate(all="ignore"):
        return np.where(slopes, -shifts / slopes, 0), 1 / abs(slopes)


def _fields(message: bytes) -> dict[int, list[Any]]:
    found = defaultdict(list)
    fields: Any = UnknownFieldSet(Empty.FromString(message))  # its stub can't be iterated
    for field in fields:
        found[field.field_number].append(field.data)
    return found


def _numbers(tensor: dict[int, list[Any]], size: int) -> np.ndarray | None:
    """Those of a tensor that has one for each feature, or one for all."""
    held = [*tensor[_BYTES], *tensor[_FLOATS], *tensor[_DOUBLES]]
    kind = _TYPES.get(tensor[_TYPE][0])
    if not (kind and len(held) == 1 and isinstance(held[0], bytes)):
        return None
    numbers = np.frombuffer(held[0], np.uint8).view(kind)
    return numbers.astype(float) if len(numbers) in (1, size) else None
