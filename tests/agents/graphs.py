"""ONNX files of one linear layer, written by hand so that the right action is known."""

import numpy as np
import onnx
from onnx import helper, numpy_helper


def save_linear(path, weights, shape, dtype=np.float32, *, outputs=("scores",), **options):
    """`scores` is the flattened input times `weights`, and `best` is their argmax."""
    nodes = [
        helper.make_node("Cast", ["seen"], ["floats"], to=onnx.TensorProto.FLOAT),
        helper.make_node("Reshape", ["floats", "rows"], ["flat"]),
        helper.make_node("MatMul", ["flat", "weights"], ["scores"]),
        helper.make_node("ArgMax", ["scores"], ["best"], axis=1, keepdims=0),
    ]
    # Only raw bytes are ever stored beside a model, and ONNX Runtime needs a shape inside it.
    rows = helper.make_tensor("rows", onnx.TensorProto.INT64, [2], [-1, len(weights)])
    kinds = {"scores": onnx.TensorProto.FLOAT, "best": onnx.TensorProto.INT64}
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    graph = helper.make_graph(
        nodes,
        "agent",
        [helper.make_tensor_value_info("seen", element, shape)],
        [helper.make_tensor_value_info(name, kinds[name], None) for name in outputs],
        [rows, numpy_helper.from_array(np.float32(weights), "weights")],
    )
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, path, **options)
    return path
