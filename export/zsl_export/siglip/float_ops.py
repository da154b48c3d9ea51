"""Transformer parts in fp32, from standard operators. Tokens are (batch, tokens, width)."""

import numpy as np

from zsl_export.graphs.builder import Graph, Value
from zsl_export.siglip.layers import Block, Linear, Mlp, Norm, Pooling
from zsl_export.siglip.merging import Merger


def linear(graph: Graph, x: Value, layer: Linear) -> Value:
    return graph.op("Add", graph.op("MatMul", x, layer.weight), layer.bias)


def layer_norm(graph: Graph, x: Value, norm: Norm) -> Value:
    return graph.op("LayerNormalization", x, norm.gain, norm.bias, epsilon=norm.epsilon)


def last_token(graph: Graph, x: Value) -> Value:
    return graph.op("Gather", x, [-1], axis=1)


def attend(
    graph: Graph, x: Value, weights: Block, merger: Merger | None = None, only_last_token: bool = False
) -> Value:
    """The first half of a block. `mlp` is the second."""
    attention = weights.attention
    normal = asking = layer_norm(graph, x, weights.norm)
    if only_last_token:
        x, asking = last_token(graph, x), last_token(graph, normal)

    def by_head(tokens: Value, layer: Linear, order: list[int]) -> Value:
        split = graph.op(
            "Reshape", linear(graph, tokens, layer), [0, 0, attention.heads, attention.head_size]
        )
        return graph.op("Transpose", split, perm=order)

    scale = np.float32(attention.head_size**-0.5)
    query = by_head(
        asking, Linear(attention.query.weight * scale, attention.query.bias * scale), [0, 2, 1, 3]
    )
    logits = graph.op("MatMul", query, by_head(normal, attention.key, [0, 2, 3, 1]))
    shares = graph.op("Softmax", merger.by_size(logits, rank=4) if merger else logits)
    mixed = graph.op("MatMul", shares, by_head(normal, attention.value, [0, 2, 1, 3]))
    joined = graph.op("Reshape", graph.op("Transpose", mixed, perm=[0, 2, 1, 3]), [0, 0, -1])
    return graph.op("Add", x, linear(graph, joined, attention.out))


def mlp(graph: Graph, x: Value, weights: Mlp) -> Value:
    hidden = linear(graph, layer_norm(graph, x, weights.norm), weights.up)
    return graph.op("Add", x, linear(graph, graph.op("Gelu", hidden, approximate=weights.gelu), weights.down))


def pool_attention(graph: Graph, normal: Value, pooling: Pooling, merger: Merger) -> Value:
    """Normalised tokens to (batch, width), with no product of the size of tokens x width x width.

    The query is fixed, so it folds into the keys. A head's shares sum to 1, so tokens can be averaged
    before the value projection instead of after it.
    """
    attention = pooling.attention
    by_head = (-1, attention.heads, attention.head_size)
    query = (pooling.probe @ attention.query.weight + attention.query.bias).reshape(by_head)
    scorer = (attention.key.weight.reshape(by_head) * query).sum(axis=2) * attention.head_size**-0.5
    logits = graph.op("Transpose", graph.op("MatMul", normal, scorer), perm=[0, 2, 1])
    shares = graph.op("Softmax", merger.by_size(logits, rank=3))
    averages = graph.op("Unsqueeze", graph.op("MatMul", shares, normal), [2])
    values = graph.op("MatMul", averages, attention.value.weight.reshape(by_head).transpose(1, 0, 2))
    return linear(
        graph, graph.op("Add", graph.op("Reshape", values, [0, -1]), attention.value.bias), attention.out
    )
