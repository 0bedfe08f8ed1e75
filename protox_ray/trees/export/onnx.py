"""A tree as an ONNX graph of standard operators, in float64 or float32.

The tree is tables with a row for each node, and a whole batch goes down one level at a time. So
the graph grows with the tree's depth, and not with its nodes. ONNX's own `TreeEnsemble` can't be
used, since its splits read one feature each.
"""

from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np
from onnx import NodeProto, TensorProto, helper, numpy_helper

from protox_ray.errors import ProtoxError
from protox_ray.trees.export.leaves import exported
from protox_ray.trees.export.legend import legend
from protox_ray.trees.model.tree import LEAF

if TYPE_CHECKING:
    from protox_ray.trees.model.named import NamedTree

# Old enough for runtimes since 2022. Those without doubles are often older still.
OPSETS, IR_VERSION = {"float64": 17, "float32": 15}, 8


class Graph:
    """Operators in order. A tensor is known by its name, and an array becomes a constant."""

    def __init__(self, precision: str) -> None:
        self.real = np.dtype(precision)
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
        padded = self.apply("Pad", "state", np.array([0, 0, 0, 1]))
        read = self.pick(padded, self.row(np.where(factors == 0, weights.shape[1], columns), node))
        products = self.apply("Mul", self.row(factors, node), read)
        each = (self.apply("Gather", products, np.array(term), axis=1) for term in range(terms))
        return reduce(lambda total, product: self.apply("Add", total, product), each)


def _rounded_down(thresholds: np.ndarray, real: np.dtype) -> np.ndarray:
    """A number of this type is over the result exactly where it is over the threshold."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(real)
    return np.where(nearest > thresholds, np.nextafter(nearest, -np.inf), nearest)


def to_onnx(named: "NamedTree", precision: str = "float64") -> bytes:
    tree, actions, graph = named.tree, named.actions, Graph(precision)
    thresholds = _rounded_down(tree.thresholds, graph.real)
    real = helper.np_dtype_to_tensor_dtype(graph.real)
    # A state that has reached its leaf stays there.
    below, above = np.where(tree.children == LEAF, np.arange(len(tree))[:, None], tree.children).T
    root = numpy_helper.from_array(np.array([0]))
    node = graph.apply("ConstantOfShape", graph.apply("Shape", "state", end=1), value=root)
    for _ in range(tree.depth):
        total = graph.sum(tree.weights, node)
        holds = graph.apply("Greater", total, graph.row(thresholds, node))
        node = graph.apply("Where", holds, graph.row(above, node), graph.row(below, node))
    parts = exported(tree.kind).operations(tree.values, node, graph)
    action = parts if actions.shape else graph.apply("Squeeze", parts, np.array([1]))
    kind = TensorProto.INT64 if actions.discrete else real
    graph.nodes.append(helper.make_node("Cast", [action], ["action"], to=kind))

    batch_of = helper.make_tensor_value_info
    inputs = [batch_of("state", real, ["batch", named.width])]
    if named.masked:
        inputs.append(batch_of("mask", TensorProto.BOOL, ["batch", tree.kind.width]))
    outputs = [batch_of("action", kind, ["batch", *actions.shape])]
    return helper.make_model(
        helper.make_graph(graph.nodes, "tree", inputs, outputs, list(graph.constants.values())),
        opset_imports=[helper.make_opsetid("", OPSETS[precision])],
        ir_version=IR_VERSION,
        producer_name="protox-ray",
        doc_string="\n".join(legend(named)),
    ).SerializeToString()
