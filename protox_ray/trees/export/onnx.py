"""A tree as an ONNX graph of standard operators, in float64 or float32.

The tree is tables with a row for each node, and a whole batch goes down one level at a time. So
the graph grows with the tree's depth, and not with its nodes. ONNX's own `TreeEnsemble` can't be
used, since its splits read one feature each.
"""

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from protox_ray.trees.export.leaves import exported
from protox_ray.trees.export.legend import legend
from protox_ray.trees.export.nearest import operations
from protox_ray.trees.export.onnx_graph import Graph
from protox_ray.trees.model.named import NamedTree
from protox_ray.trees.model.tree import LEAF

# Old enough for runtimes since 2022. Those without doubles are often older still.
OPSETS, IR_VERSION = {"float64": 17, "float32": 15}, 8


def to_onnx(named: NamedTree, precision: str = "float64") -> bytes:
    tree, actions, graph = named.tree, named.actions, Graph(precision)
    thresholds = graph.below(tree.thresholds)
    if worked_out := [operations(feature, graph) for feature in named.nearest]:
        graph.features = graph.apply("Concat", "state", *worked_out, axis=1)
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
    inputs = [batch_of("state", real, ["batch", len(named.inputs)])]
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
