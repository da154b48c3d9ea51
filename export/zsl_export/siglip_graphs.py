"""SigLIP's image and text encoders as ONNX files. `advance` is called after each block."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from onnx import TensorProto

from zsl_export import float_ops, int8_ops, int8_tower
from zsl_export.graph import Graph, Value, graph_file
from zsl_export.layers import Linear
from zsl_export.siglip import Patches, Siglip
from zsl_export.synthetic import photo_like
from zsl_runtime.arrays import Floats

Advance = Callable[[], None]


def write_fp32_image_graph(model: Siglip, path: Path, advance: Advance) -> None:
    """uint8 (batch, side, side, 3) to (batch, width)."""
    side, positions = model.image_recipe().width, model.vision.positions()
    with graph_file(path, float_ops.OPSET) as graph:
        pixels = graph.input("pixels", np.uint8, ["batch", side, side, 3])
        x = _embed(graph, pixels, side, model.patches(), positions, [-1, len(positions)])
        for block in model.vision.blocks():
            x = float_ops.block(graph, x, block)
            advance()
        pooling = model.vision.pooling()
        x = float_ops.pool_attention(graph, float_ops.layer_norm(graph, x, pooling.norm), pooling)
        graph.output(float_ops.mlp(graph, x, pooling.mlp), ["batch", positions.shape[1]])


def write_int8_image_graph(model: Siglip, path: Path, advance: Advance) -> None:
    """uint8 (1, side, side, 3) to (1, width)."""
    side, positions, patches = model.image_recipe().width, model.vision.positions(), model.patches()
    tokens, width = positions.shape
    with graph_file(path, int8_ops.OPSET) as graph:
        x = _embed(
            graph, graph.input("pixels", np.uint8, [1, side, side, 3]), side, patches, positions, [tokens]
        )
        tower = int8_tower.Int8Tower(graph, tokens, width)
        for index, block in enumerate(model.vision.blocks()):
            x = (
                tower.block(x, block)
                if index
                else tower.first_block(x, block, _typical_tokens(side, patches, positions))
            )
            advance()
        graph.output(tower.pool(x, model.vision.pooling()), [1, width])


def write_text_graph(model: Siglip, path: Path, advance: Advance) -> None:
    """Rows of the token table, (batch, length, width), to (batch, dimensions), always in fp32."""
    tower = model.text
    positions, head = tower.positions(), tower.linear("head")
    with graph_file(path, float_ops.OPSET) as graph:
        x = graph.op("Add", graph.input("token_rows", np.float32, ["batch", *positions.shape]), positions)
        for number, block in enumerate(tower.blocks(), start=1):
            x = float_ops.block(graph, x, block, only_last_token=number == tower.depth)
            advance()
        x = float_ops.layer_norm(graph, graph.op("Squeeze", x, [1]), tower.norm("final_layer_norm"))
        graph.output(float_ops.linear(graph, x, head), ["batch", len(head.bias)])


def _embed(
    graph: Graph, pixels: Value, side: int, patches: Patches, positions: Floats, shape: list[int]
) -> Value:
    """Pixels to tokens of shape (*shape, width)."""
    x = graph.op("Cast", pixels, to=TensorProto.FLOAT)
    across, margin = divmod(side, patches.size)
    if margin:  # as in the 384-pixel models with 14-pixel patches
        x = graph.op("Slice", x, [0, 0], [side - margin] * 2, [1, 2])
    x = graph.op(
        "Transpose", graph.op("Reshape", x, [-1, patches.size, across, patches.size * 3]), perm=[0, 2, 1, 3]
    )
    x = graph.op("Reshape", x, [*shape, patches.size**2 * 3])
    return float_ops.linear(graph, x, Linear(patches.embedding.weight, patches.embedding.bias + positions))


def _typical_tokens(side: int, patches: Patches, positions: Floats) -> Floats:
    size, across = patches.size, side // patches.size
    images = photo_like(8, across * size, seed=0).reshape(-1, size, across, size * 3)
    values = images.transpose(0, 2, 1, 3).reshape(-1, len(positions), size * size * 3).astype(np.float32)
    tokens: Floats = values @ patches.embedding.weight + patches.embedding.bias + positions
    return tokens.reshape(-1, positions.shape[1])
