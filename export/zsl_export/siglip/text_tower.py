"""SigLIP's text encoder as an ONNX file: token rows, (batch, length, width), to (batch, dimensions).

`advance` is called after each block. docs/design/encoder.md gives the reasons for the int8 graph's layout.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from onnx import numpy_helper

from zsl_export.graphs.builder import ONNX_RUNTIME, Graph, Value, graph_file
from zsl_export.siglip import float_ops, numpy_ops
from zsl_export.siglip.int8_ops import Product
from zsl_export.siglip.layers import Block, Norm
from zsl_export.siglip.two_term_ops import two_term
from zsl_export.siglip.weights import Siglip, Tower
from zsl_runtime.core.arrays import Floats
from zsl_runtime.encoders.text import Tokenizer

_TYPICAL_TEXT = "a photo of a thing"
_PRECISE_TOKENS = 14
_PRECISE_IN_EVERY_TEXT = 10


def write_fp32_text_graph(model: Siglip, path: Path, advance: Callable[[], None]) -> None:
    tower = model.text
    head = tower.linear("head")
    with graph_file(path) as graph:
        x = _input(graph, tower)
        for number, block in enumerate(tower.blocks(), start=1):
            x = float_ops.attend(graph, x, block, only_last_token=number == tower.depth)
            x = float_ops.mlp(graph, x, block.mlp)
            advance()
        x = float_ops.layer_norm(graph, graph.op("Squeeze", x, [1]), tower.norm("final_layer_norm"))
        graph.output(float_ops.linear(graph, x, head), ["batch", len(head.bias)])


def write_int8_text_graph(model: Siglip, path: Path, advance: Callable[[], None]) -> None:
    """The first block stays in fp32: every word matters there, and so does its rounding."""
    tower, blocks = model.text, model.text.blocks()
    head, length = tower.linear("head"), len(tower.positions())
    with graph_file(path) as graph:
        precise = graph.constant([min(length, _PRECISE_TOKENS)])  # first, for `with_less_precision`
        first = next(blocks)
        x = float_ops.mlp(graph, float_ops.attend(graph, _input(graph, tower), first), first.mlp)
        x = _sensitive_tokens_first(graph, x, *_trace_typical_text(model))
        advance()
        for number, block in enumerate(blocks, start=2):
            x = _int8_block(graph, x, block, precise, length, asking=1 if number == tower.depth else length)
            advance()
        x = float_ops.layer_norm(graph, graph.op("Slice", x, [0], [1]), tower.norm("final_layer_norm"))
        x = two_term(graph, x, 1, len(head.weight), [1])(head)
        graph.output(graph.op("Squeeze", x, [0]), ["batch", len(head.bias)])


@contextmanager
def with_less_precision(path: Path) -> Iterator[None]:
    """Meanwhile only the last token of an int8 graph is precise. That takes a fifth less time."""
    content = path.read_bytes()
    model = onnx.load_from_string(content)
    precise = model.graph.initializer[0]
    precise.CopyFrom(numpy_helper.from_array(np.array([1], np.int64), precise.name))
    path.write_bytes(model.SerializeToString())
    yield
    path.write_bytes(content)


def _input(graph: Graph, tower: Tower) -> Value:
    positions = tower.positions()
    return graph.op("Add", graph.input("token_rows", np.float32, ["batch", *positions.shape]), positions)


def _trace_typical_text(model: Siglip) -> tuple[Floats, Floats]:
    """Its tokens after the first block, and how much a change to each then matters to the last token.

    That is the attention it gets from the last token, over its size: a change is lost in a huge token.
    """
    ids = Tokenizer(model.tokenizer_file.read_bytes(), model.text_recipe()).ids(_TYPICAL_TEXT)
    tokens = model.token_rows(ids) + model.text.positions()
    influence = np.zeros(len(ids), np.float32)
    for index, block in enumerate(model.text.blocks()):
        normal = numpy_ops.normalised(tokens, block.norm)
        if index:
            shares = numpy_ops.attend(normal[-1:], normal, block.attention)[1]
            influence += shares / np.linalg.norm(tokens, axis=1)
        tokens = tokens + numpy_ops.attend(normal, normal, block.attention)[0]
        tokens += numpy_ops.feed_forward(tokens, block.mlp)
        if not index:
            after_first_block = tokens
    return after_first_block, influence


def _sensitive_tokens_first(graph: Graph, x: Value, typical: Floats, influence: Floats) -> Value:
    """(batch, tokens, width) to (tokens, batch, width). Attention does not mind the order.

    First comes the last token, which gives the vector, and then those of most `influence`. The rest follow by
    their distance from `typical`, since the model looks up a rare word in a padding token that is else idle.
    """
    length, width = typical.shape
    plain = Norm(np.ones(width, np.float32), np.zeros(width, np.float32), 1e-6)
    changes = graph.op("Sub", float_ops.layer_norm(graph, x, plain), numpy_ops.normalised(typical, plain))
    beyond_any_distance = 5 * width  # a normalised token's squared length is `width`
    priority = np.zeros(length)
    priority[np.argsort(-influence[:-1])[: _PRECISE_IN_EVERY_TEXT - 1]] = beyond_any_distance
    priority[-1] = 2 * beyond_any_distance
    scores = graph.op("Add", graph.op("ReduceSumSquare", changes, [2], keepdims=0), priority)
    order = graph.op("Unsqueeze", graph.top_indices(scores, length, axis=1), [2])
    return graph.op("Transpose", graph.op("GatherND", x, order, batch_dims=1), perm=[1, 0, 2])


def _int8_block(graph: Graph, x: Value, block: Block, precise: Value, length: int, asking: int) -> Value:
    """Gives only the first `asking` tokens."""
    attention, mlp = block.attention, block.mlp

    def products(x: Value, tokens: int = asking, width: int = len(block.norm.gain)) -> Product:
        return two_term(graph, x, tokens, width, precise if tokens > 1 else [1])

    normal = float_ops.layer_norm(graph, x, block.norm)
    of_all = of_asking = products(normal, length)
    if asking < length:
        x, normal = (graph.op("Slice", tokens, [0], [asking]) for tokens in (x, normal))
        of_asking = products(normal)
    query, key, value = (
        graph.op("Reshape", projected, [0, 0, attention.heads, attention.head_size])
        for projected in (of_asking(attention.query), of_all(attention.key), of_all(attention.value))
    )
    fused = partial(graph.op, "FusedMatMul", transBatchB=1, domain=ONNX_RUNTIME)  # reads tokens first
    logits = fused(query, key, alpha=attention.head_size**-0.5, transB=1, transBatchA=1)
    mixed = graph.op("Transpose", fused(graph.op("Softmax", logits), value), perm=[2, 0, 1, 3])
    x = graph.op("Add", x, products(mixed)(attention.out))
    hidden = graph.op(
        "Gelu", products(float_ops.layer_norm(graph, x, mlp.norm))(mlp.up), approximate=mlp.gelu
    )
    return graph.op("Add", x, products(hidden, width=len(mlp.up.bias))(mlp.down))
