"""SigLIP's image encoder as an ONNX file. `advance` is called after each block."""

from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from onnx import TensorProto

from zsl_export.graphs.builder import Graph, Value, graph_file
from zsl_export.siglip import float_ops, int8_ops, int8_tower
from zsl_export.siglip.layers import Linear
from zsl_export.siglip.merging import Merge, Merger
from zsl_export.siglip.weights import Patches, Siglip
from zsl_export.synthetic import photo_like
from zsl_runtime.core.arrays import Floats

Advance = Callable[[], None]

# A tower deeper than the base model's amplifies the rounding of its first blocks, most in smooth pictures.
_BASE_DEPTH, _FLOAT_BLOCKS = 12, 2


def write_fp32_image_graph(model: Siglip, path: Path, merges: Mapping[int, Merge], advance: Advance) -> None:
    """uint8 (batch, side, side, 3) to (batch, width)."""
    side, patches = model.image_recipe().width, model.patches()
    tokens, width = patches.embedding.bias.shape
    with graph_file(path) as graph:
        pixels = graph.op(
            "Cast", graph.input("pixels", np.uint8, ["batch", side, side, 3]), to=TensorProto.FLOAT
        )
        # From -1 to 1. Weights for values up to 255 would be too small for fp16.
        pixels = graph.op("Sub", graph.op("Mul", pixels, 1 / 128), 1.0)
        weight = 128 * patches.embedding.weight
        embedding = Linear(weight, patches.embedding.bias + weight.sum(axis=0))
        x = float_ops.linear(graph, _cut_patches(graph, pixels, side, patches.size, [-1, tokens]), embedding)
        merger = Merger(graph, tokens, merges)
        for index, block in enumerate(model.vision.blocks()):
            x = float_ops.attend(graph, x, block, merger)
            x = float_ops.mlp(graph, merger.merge(x, index), block.mlp)
            advance()
        pooling = model.vision.pooling()
        x = float_ops.pool_attention(graph, float_ops.layer_norm(graph, x, pooling.norm), pooling, merger)
        graph.output(float_ops.mlp(graph, x, pooling.mlp), ["batch", width])


def write_int8_image_graph(
    model: Siglip,
    path: Path,
    merges: Mapping[int, Merge],
    advance: Advance,
    limit_pairs: bool = False,
    beside: Path | None = None,
) -> None:
    """uint8 (1, side, side, 3) to (1, width). It shares the weights of a graph that it lies `beside`."""
    side, patches, blocks = model.image_recipe().width, model.patches(), model.vision.blocks()
    tokens, width = patches.embedding.bias.shape
    with graph_file(path, int8_ops.OPSET) as graph:
        graph.limits_pairs = limit_pairs
        if beside:
            graph.share_weights_of(beside)
        pixels = graph.input("pixels", np.uint8, [1, side, side, 3])
        x = int8_ops.exact_pixels(
            graph, _cut_patches(graph, pixels, side, patches.size, [tokens]), patches.embedding
        )
        tower = int8_tower.Int8Tower(graph, Merger(graph, tokens, merges), width)
        if model.vision.depth > _BASE_DEPTH:
            first = [next(blocks) for _ in range(_FLOAT_BLOCKS)]
            x = tower.float_blocks(x, first)
        else:
            first = [next(blocks)]
            x = tower.first_block(x, first[0], _typical_tokens(side, patches))
        for _ in first:
            advance()
        for index, block in enumerate(blocks, start=len(first)):
            x = tower.block(x, block, index)
            advance()
        graph.output(tower.pool(x, model.vision.pooling()), [1, width])


def _cut_patches(graph: Graph, pixels: Value, side: int, size: int, shape: list[int]) -> Value:
    """(batch, side, side, 3) to (*shape, values of a patch)."""
    across, margin = divmod(side, size)
    if margin:  # as in the 384-pixel models with 14-pixel patches
        pixels = graph.op("Slice", pixels, [0, 0], [side - margin] * 2, [1, 2])
    strips = graph.op("Reshape", pixels, [-1, size, across, size * 3])
    return graph.op("Reshape", graph.op("Transpose", strips, perm=[0, 2, 1, 3]), [*shape, size * size * 3])


def _typical_tokens(side: int, patches: Patches) -> Floats:
    return np.concatenate(patches.embed(photo_like(8, side - side % patches.size, seed=0)))
