"""SigLIP's text encoder as an ONNX file. `advance` is called after each block."""

from collections.abc import Callable
from pathlib import Path

import numpy as np

from zsl_export.graphs.builder import graph_file
from zsl_export.siglip import float_ops
from zsl_export.siglip.weights import Siglip


def write_text_graph(model: Siglip, path: Path, advance: Callable[[], None]) -> None:
    """Rows of the token table, (batch, length, width), to (batch, dimensions), always in fp32."""
    tower = model.text
    positions, head = tower.positions(), tower.linear("head")
    with graph_file(path) as graph:
        x = graph.op("Add", graph.input("token_rows", np.float32, ["batch", *positions.shape]), positions)
        for number, block in enumerate(tower.blocks(), start=1):
            x = float_ops.attend(graph, x, block, only_last_token=number == tower.depth)
            x = float_ops.mlp(graph, x, block.mlp)
            advance()
        x = float_ops.layer_norm(graph, graph.op("Squeeze", x, [1]), tower.norm("final_layer_norm"))
        graph.output(float_ops.linear(graph, x, head), ["batch", len(head.bias)])
