"""Derives from a finished image graph one that also gives a vector for each window of the picture.

The mean of a window's last tokens goes through the pooling head, in place of the head's attention over all
tokens. The new graph shares the weights file, and needs nothing of the original model.
"""

import copy
import math
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import NodeProto, TensorProto, helper, numpy_helper

from zsl_export.graphs.builder import Graph, Value
from zsl_runtime.bundle.manifest import WINDOW_GRAPHS
from zsl_runtime.core.arrays import Floats
from zsl_runtime.encoders.windows import ACROSS, COUNT

_OUTPUT = "vectors_and_windows"


def write_window_graphs(folder: Path) -> None:
    """Beside each of a bundle's image graphs."""
    for source, name in WINDOW_GRAPHS.items():
        if (folder / source).exists():
            _write(folder / source, folder / name)


def window_shares(patches: int) -> Floats:
    """(windows, patches), by rows: each patch's weight in each window's mean."""
    across = math.isqrt(patches)
    size = math.ceil(across / ACROSS)
    offsets = np.arange(across) - np.rint(np.linspace(0, across - size, ACROSS))[:, None]
    along_a_side = ((offsets >= 0) & (offsets < size)) / size
    return np.kron(along_a_side, along_a_side).astype(np.float32)


def _write(source: Path, target: Path) -> None:
    """The output is (batch, 1 + windows, width). Its first row is the source's, from the same nodes."""
    model = onnx.load(source, load_external_data=False)
    graph = Graph()
    graph.nodes, graph.constants = list(model.graph.node), list(model.graph.initializer)
    (whole,) = model.graph.output
    batch, width = (size.dim_param or size.dim_value for size in whole.type.tensor_type.shape.dim)

    windows = graph.op("Reshape", _pool_windows(graph, width), [-1, COUNT, width])
    graph.op("Concat", graph.op("Unsqueeze", whole.name, [1]), windows, axis=1)
    graph.nodes[-1].output[0] = _OUTPUT
    output = helper.make_tensor_value_info(_OUTPUT, TensorProto.FLOAT, [batch, 1 + COUNT, width])
    body = helper.make_graph(graph.nodes, target.stem, model.graph.input, [output], graph.constants)
    model.graph.CopyFrom(body)
    target.write_bytes(model.SerializeToString())


def _pool_windows(graph: Graph, width: int) -> Value:
    """(batch x windows, width). It finds the nodes that `float_ops.pool_attention` wrote."""
    nodes, constants = graph.nodes.copy(), {tensor.name: tensor for tensor in graph.constants}

    def constant_of(node: NodeProto, place: int = 1) -> NDArray[Any]:
        return numpy_helper.to_array(constants[node.input[place]])

    softmax = max(place for place, node in enumerate(nodes) if node.op_type == "Softmax")
    averaging, projecting, *_ = (node for node in nodes[softmax:] if node.op_type == "MatMul")
    tokens, value_weights = averaging.input[1], projecting.input[1]
    _, patches_as_tokens, *_ = (node for node in nodes if node.op_type == "Reshape")  # see `_cut_patches`
    shares = _through_merges(graph, window_shares(constant_of(patches_as_tokens)[-2]))
    if value_weights in constants:  # else they are widened from fp16
        shares = graph.op("Cast", shares, to=constants[value_weights].data_type)
    means = graph.op("Reshape", graph.op("MatMul", shares, tokens), [-1, width])

    # The value and output projections as one product. Runtimes multiply the constants when they load.
    _, value_bias, out, *rest = nodes[nodes.index(projecting) + 1 :]
    joined = graph.op("Reshape", graph.op("Transpose", value_weights, perm=[1, 0, 2]), [width, width])
    weight, bias = (graph.op("MatMul", part, out.input[1]) for part in (joined, value_bias.input[1]))
    renamed = {out.output[0]: graph.op("Add", graph.op("MatMul", means, weight), bias)}
    for node in map(copy.deepcopy, rest):
        if node.op_type == "QuantizeLinear":  # it has a zero point for each row
            node.input[2] = graph.constant(np.tile(constant_of(node, 2), COUNT))
        node.input[:] = [renamed.get(name, name) for name in node.input]
        node.name = renamed[node.output[0]] = f"window_{node.output[0]}"
        node.output[0] = node.name
        graph.nodes.append(node)
    return graph.nodes[-1].name


def _through_merges(graph: Graph, patch_shares: Floats) -> Value:
    """(windows, last tokens). Where tokens were merged, each patch passes its share on to its group."""
    shares = graph.constant(patch_shares)
    for members in [node.output[0] for node in graph.nodes if node.op_type == "Less"]:
        by_group = graph.op("Transpose", graph.op("Cast", members, to=TensorProto.FLOAT), perm=[0, 2, 1])
        shares = graph.op("MatMul", shares, by_group)
    return shares
