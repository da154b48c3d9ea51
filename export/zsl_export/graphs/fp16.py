"""Turns an fp32 image graph into an fp16 one, and an fp32 fall-back that shares its file of weights.

Products run in fp16, and cheap steps follow their inputs. Everything else stays in fp32, above all the norms:
SigLIP 2's residual stream reaches 712, whose square overflows fp16.
"""

import copy
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, helper, numpy_helper

from zsl_runtime.bundle.manifest import weights_of

_HALF, _FULL = TensorProto.FLOAT16, TensorProto.FLOAT
_PRODUCTS = {"MatMul", "Gemm", "Conv"}
_FOLLOWERS = {"Add", "Sub", "Mul", "Gelu", "Relu", "Log", "Softmax", "MaxPool"} | {
    "Concat", "Expand", "Flatten", "Gather", "Reshape", "Slice", "Squeeze", "Transpose", "Unsqueeze"
}  # fmt: skip


def convert_to_fp16(graph: Path, fallback: Path) -> None:
    """Replaces `graph`. The fall-back computes in fp32, from weights that were rounded to fp16."""
    typed = onnx.shape_inference.infer_shapes(onnx.load(graph, load_external_data=False)).graph
    floats = {
        value.name
        for value in (*typed.value_info, *typed.output)
        if value.type.tensor_type.elem_type == _FULL
    }
    model = onnx.load(graph)
    constants = {tensor.name: tensor for tensor in model.graph.initializer if tensor.data_type == _FULL}
    plain = [copy.deepcopy(node) for node in model.graph.node]
    half_nodes, halved = _with_casts(plain, floats, set(constants), model.graph.output[0].name)
    for name in halved:
        values = numpy_helper.to_array(constants[name]).astype(np.float16)
        constants[name].CopyFrom(numpy_helper.from_array(values, _in(_HALF, name)))
    model.graph.ClearField("value_info")

    widened = [_cast(_in(_HALF, name), name, _FULL) for name in sorted(halved)]
    also_in_fp32 = {name for node in half_nodes for name in node.input}
    _set_nodes(model, [node for node in widened if node.output[0] in also_in_fp32] + half_nodes)
    graph.with_name(weights_of(graph.name)).unlink()  # onnx would append to it
    onnx.save(model, graph, save_as_external_data=True, location=weights_of(graph.name))
    _set_nodes(model, widened + plain)  # saving left references to the weights in their place
    fallback.write_bytes(model.SerializeToString())


def _with_casts(
    nodes: Sequence[NodeProto], floats: set[str], constants: set[str], output: str
) -> tuple[list[NodeProto], set[str]]:
    """The nodes in their new precisions, and the constants that they need in fp16."""
    result: list[NodeProto] = []
    made_in = dict.fromkeys(constants, _FULL)
    ready: set[str] = set()
    halved = set()

    def as_type(name: str, wanted: int) -> str:
        if name in constants and wanted == _HALF:
            halved.add(name)
        elif name in made_in and made_in[name] != wanted and _in(wanted, name) not in ready:
            result.append(_cast(_in(made_in[name], name), _in(wanted, name), wanted))
            ready.add(_in(wanted, name))
        return _in(wanted, name) if name in made_in else name

    for node in map(copy.deepcopy, nodes):
        variables = [made_in[name] for name in node.input if name in made_in and name not in constants]
        follows = node.op_type in _FOLLOWERS and variables and _FULL not in variables
        precision = _HALF if node.op_type in _PRODUCTS or follows else _FULL
        node.input[:] = [as_type(name, precision) for name in node.input]
        made_in |= {name: precision for name in node.output if name in floats}
        node.output[:] = [_in(precision, name) if name in floats else name for name in node.output]
        result.append(node)
    as_type(output, _FULL)
    return result, halved


def _in(precision: int, name: str) -> str:
    return f"{name}_fp16" if precision == _HALF else name


def _cast(source: str, target: str, precision: int) -> NodeProto:
    return helper.make_node("Cast", [source], [target], f"to_{target}", to=precision)


def _set_nodes(model: onnx.ModelProto, nodes: Sequence[NodeProto]) -> None:
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
