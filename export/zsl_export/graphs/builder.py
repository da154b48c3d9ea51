"""Writes an ONNX graph node by node. Weights go straight to disk, so a model is never in memory whole."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import onnx
from numpy.typing import ArrayLike, DTypeLike
from onnx import TensorProto, helper, numpy_helper

from zsl_runtime.bundle.manifest import weights_of
from zsl_runtime.cache.file_content import digest_of

Value = str  # the name of a tensor in the graph
Shape = Sequence[int | str]

OPSET = 20  # of the fp32 and fp16 graphs
ONNX_RUNTIME = "com.microsoft"
_IR_VERSION = 10
_INLINE_BYTES = 1024
_ALIGNMENT_BYTES = 4096  # so that a runtime can map each tensor


class Graph:
    def __init__(self, weights: BinaryIO | None = None, weights_name: str = "") -> None:
        """With no file for weights, they stay in the graph."""
        self._weights = weights
        self._weights_name = weights_name
        self._stored: dict[str, TensorProto] = {}  # by the digest of their bytes
        self.limits_pairs = False  # of int8 weights: see `int8_ops.quantize_weights`
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: list[onnx.ValueInfoProto] = []
        self.outputs: list[onnx.ValueInfoProto] = []

    def share_weights_of(self, graph: Path) -> None:
        """Tensors that it has are not stored again, so this graph then needs its weights too."""
        with graph.with_name(weights_of(graph.name)).open("rb") as weights:
            for tensor in onnx.load(graph, load_external_data=False).graph.initializer:
                if place := {entry.key: entry.value for entry in tensor.external_data}:
                    weights.seek(int(place["offset"]))
                    self._stored[digest_of(weights.read(int(place["length"])))] = tensor

    def input(self, name: str, dtype: DTypeLike, shape: Shape) -> Value:
        element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, element, shape))
        return name

    def output(
        self, value: Value, shape: Shape, name: str = "vectors", element: int = TensorProto.FLOAT
    ) -> None:
        self.nodes.append(helper.make_node("Identity", [value], [name]))
        self.outputs.append(helper.make_tensor_value_info(name, element, shape))

    def op(self, kind: str, *inputs: Value | ArrayLike, **attributes: Any) -> Value:
        """Add a node. Inputs that are not values become constants; "" skips an optional input."""
        names = [item if isinstance(item, str) else self.constant(item) for item in inputs]
        name = f"{kind}_{len(self.nodes)}"
        outputs = [name, f"{name}_indices"] if kind == "TopK" else [name]
        self.nodes.append(helper.make_node(kind, names, outputs, name, **attributes))
        return name

    def top_indices(self, values: Value, count: int, axis: int) -> Value:
        """Where the `count` largest are."""
        return f"{self.op('TopK', values, [count], axis=axis)}_indices"

    def inline(self, model: onnx.ModelProto, given: Value) -> Value:
        """The output of a model that has one input. Weights that lie in a file stay there."""
        body = onnx.compose.add_prefix(model, f"inlined_{len(self.nodes)}/").graph
        for node in body.node:
            node.input[:] = [given if name == body.input[0].name else name for name in node.input]
        self.nodes += body.node
        self.constants += body.initializer
        return str(body.output[0].name)

    def model(self, name: str, opset: int = OPSET) -> onnx.ModelProto:
        opsets = [helper.make_opsetid("", opset)]
        if any(node.domain == ONNX_RUNTIME for node in self.nodes):
            opsets.append(helper.make_opsetid(ONNX_RUNTIME, 1))
        body = helper.make_graph(self.nodes, name, self.inputs, self.outputs, self.constants)
        return helper.make_model(body, opset_imports=opsets, ir_version=_IR_VERSION, producer_name="zsl-edge")

    def drop_unused(self) -> None:
        used, kept = {output.name for output in self.outputs}, []
        for node in reversed(self.nodes):
            if used.intersection(node.output):
                used.update(node.input)
                kept.append(node)
        self.nodes, self.constants = kept[::-1], [tensor for tensor in self.constants if tensor.name in used]

    def constant(self, content: ArrayLike) -> Value:
        array = np.asarray(content)
        if array.dtype == np.float64:
            array = array.astype(np.float32)
        name = f"constant_{len(self.constants)}"
        if array.nbytes < _INLINE_BYTES or self._weights is None:
            self.constants.append(numpy_helper.from_array(array, name))
            return name
        element = helper.np_dtype_to_tensor_dtype(array.dtype)
        tensor = TensorProto(
            name=name, dims=array.shape, data_type=element, data_location=TensorProto.EXTERNAL
        )
        if self._stored and (twin := self._stored.get(digest_of(array.tobytes()))):
            tensor.external_data.extend(twin.external_data)
        else:
            self._weights.write(bytes(-self._weights.tell() % _ALIGNMENT_BYTES))
            place = {"location": self._weights_name, "offset": self._weights.tell(), "length": array.nbytes}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            self._weights.write(array.tobytes())
        self.constants.append(tensor)
        return name


@contextmanager
def graph_file(path: Path, opset: int = OPSET) -> Iterator[Graph]:
    weights_name = weights_of(path.name)
    with path.with_name(weights_name).open("wb") as weights:
        graph = Graph(weights, weights_name)
        yield graph
    path.write_bytes(graph.model(path.stem, opset).SerializeToString())
