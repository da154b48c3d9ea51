"""Splits an image graph and its draft where they part ways, so that their common stem runs only once."""

from collections.abc import Sequence
from pathlib import Path

import onnx
from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto, helper

from zsl_runtime.bundle.manifest import DRAFT_GRAPH, IMAGE_GRAPH, RESUME_GRAPH, STEM_GRAPH, WINDOW_GRAPHS


def split_off_stem(folder: Path) -> None:
    """The draft loses its stem. The image graph stays whole, and gains a twin without it."""
    exact, draft = (_read(folder / name) for name in (IMAGE_GRAPH, DRAFT_GRAPH))
    pairs = zip(exact.graph.node, draft.graph.node, strict=False)
    shared = next((place for place, (ours, theirs) in enumerate(pairs) if ours != theirs), None)
    if shared is None:  # a tower of one block merges nothing
        return
    last, width = exact.graph.node[shared - 1], exact.graph.output[0].type.tensor_type.shape.dim[-1].dim_value
    stream = [helper.make_tensor_value_info(last.output[0], TensorProto.FLOAT, ["tokens", width])]
    _write(folder / STEM_GRAPH, exact, exact.graph.node[:shared], exact.graph.input, stream)
    for whole, rest in ((IMAGE_GRAPH, RESUME_GRAPH), (DRAFT_GRAPH, DRAFT_GRAPH)):
        for source, target in ((whole, rest), (WINDOW_GRAPHS[whole], WINDOW_GRAPHS[rest])):
            model = _read(folder / source)
            _write(folder / target, model, model.graph.node[shared:], stream, model.graph.output)


def _read(path: Path) -> ModelProto:
    return onnx.load(path, load_external_data=False)


def _write(
    path: Path,
    model: ModelProto,
    nodes: Sequence[NodeProto],
    inputs: Sequence[ValueInfoProto],
    outputs: Sequence[ValueInfoProto],
) -> None:
    used = {name for node in nodes for name in node.input}
    constants = [tensor for tensor in model.graph.initializer if tensor.name in used]
    part = ModelProto()
    part.CopyFrom(model)
    part.graph.CopyFrom(helper.make_graph(nodes, path.stem, inputs, outputs, constants))
    path.write_bytes(part.SerializeToString())
