"""Runs our SigLIP image graphs in PyTorch, each node in the precision that the graph gives it.

ONNX Runtime's CPU computes fp16 nodes in fp32, and a card may have neither its GPU wheel nor TensorRT.
"""

import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch.nn import functional

_TYPES = {TensorProto.FLOAT: torch.float32, TensorProto.FLOAT16: torch.float16}


def _alike(operation):
    """PyTorch would promote mixed types, which ONNX forbids."""

    def checked(first, second):
        assert first.dtype == second.dtype
        return operation(first, second)

    return checked


def _slice(x, starts, ends, axes):
    for start, end, axis in zip(starts.tolist(), ends.tolist(), axes.tolist(), strict=True):
        x = x.narrow(axis, start, end - start)
    return x


_OPERATIONS = {
    "Add": _alike(torch.add),
    "Cast": lambda x, to: x.to(_TYPES[to]),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Gelu": lambda x, approximate: functional.gelu(x, approximate=approximate.decode()),
    "Identity": lambda x: x,
    "LayerNormalization": lambda x, gain, bias, epsilon: functional.layer_norm(
        x, gain.shape, gain, bias, epsilon
    ),
    "MatMul": _alike(torch.matmul),
    "Mul": _alike(torch.mul),
    "Reshape": lambda x, shape: x.reshape(
        [size or x.shape[axis] for axis, size in enumerate(shape.tolist())]
    ),
    "Slice": _slice,
    "Softmax": lambda x: x.softmax(-1),
    "Sub": _alike(torch.sub),
    "Transpose": lambda x, perm: x.permute(perm),
    "Unsqueeze": lambda x, axes: x.unsqueeze(axes.item()),
}


class TorchGraph:
    def __init__(self, path, device="cpu"):
        graph, self._device = onnx.load(path).graph, device
        self._nodes, self._input, self._output = list(graph.node), graph.input[0].name, graph.output[0].name
        self._constants = {
            tensor.name: torch.tensor(numpy_helper.to_array(tensor), device=device)
            for tensor in graph.initializer
        }

    @torch.inference_mode()
    def run(self, pixels):
        values = self._constants | {self._input: torch.tensor(pixels, device=self._device)}
        last_reader = {name: node.name for node in self._nodes for name in node.input}
        for node in self._nodes:
            settings = {setting.name: helper.get_attribute_value(setting) for setting in node.attribute}
            values[node.output[0]] = _OPERATIONS[node.op_type](*map(values.get, node.input), **settings)
            for name in {name for name in node.input if last_reader[name] == node.name} - {self._output}:
                del values[name]
        return values[self._output].cpu().numpy()
