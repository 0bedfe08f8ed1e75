"""Building an ONNX graph, one operator after another."""

from collections.abc import Iterable
from functools import partial, reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

from protox_ray.errors import ProtoxError


class Graph:
    """Operators in order. A tensor is known by its name, and an array becomes a constant."""

    def __init__(self, precision: str) -> None:
        self.real = np.dtype(precision)
        self.features = "state"  # the tensor that the tree reads
        self.nodes: list[NodeProto] = []
        self.constants: dict[bytes, TensorProto] = {}

    def apply(self, operator: str, *inputs: str | np.ndarray, **attributes: Any) -> str:
        names = [given if isinstance(given, str) else self._constant(given) for given in inputs]
        output = f"{operator}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operator, names, [output], **attributes))
        return output

    def _constant(self, array: np.ndarray) -> str:
        if array.dtype.kind == "f":
            if (abs(array[np.isfinite(array)]) > np.finfo(self.real).max).any():
                raise ProtoxError(f"The tree has a number too large for precision={self.real}.")
            array = array.astype(self.real)
        tensor = numpy_helper.from_array(array)
        content = tensor.SerializeToString()
        tensor.name = f"constant_{len(self.constants)}"
        return self.constants.setdefault(content, tensor).name

    def fold(self, operator: str, tensors: Iterable[str]) -> str:
        """An operator on two tensors, applied from left to right."""
        return reduce(partial(self.apply, operator), tensors)

    def below(self, limits: ArrayLike) -> np.ndarray:
        """A number of our type is over the result exactly where it is over the limit."""
        limits = np.asarray(limits, float)
        with np.errstate(over="ignore"):
            nearest = limits.astype(self.real)
        return np.where(nearest > limits, np.nextafter(nearest, -np.inf), nearest)

    def row(self, table: np.ndarray, node: str) -> str:
        """For each state, the row of its node."""
        return self.apply("Gather", table, node)

    def pick(self, rows: str, columns: str) -> str:
        """For each state, those entries of its own row."""
        return self.apply("GatherElements", rows, columns, axis=1)

    def sum(self, weights: np.ndarray, node: str) -> str:
        """`weights[node]·state` (batch,), added from left to right as the tree adds it.

        A matrix product would add in another order, and could cross a threshold.
        """
        terms = max(1, np.count_nonzero(weights, axis=1).max())
        columns = np.argsort(weights == 0, axis=1, kind="stable")[:, :terms]
        factors = np.take_along_axis(weights, columns, axis=1)
        # A shorter sum is filled up from an added zero, since a feature that it skips may be NaN.
        padded = self.apply("Pad", self.features, np.array([0, 0, 0, 1]))
        read = self.pick(padded, self.row(np.where(factors == 0, weights.shape[1], columns), node))
        products = self.apply("Mul", self.row(factors, node), read)
        each = (self.apply("Gather", products, np.array(term), axis=1) for term in range(terms))
        return self.fold("Add", each)
