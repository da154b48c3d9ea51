"""The image transformer in int8, for one image at a time. docs/design/encoder.md gives the reasons.

After the first block the residual stream is kept centred and rotated. That changes no output, but it
spreads the outlier channels over all channels, so that normalised tokens fit one fixed scale.
"""

import math
from dataclasses import replace

import numpy as np

from zsl_export.graphs.builder import ONNX_RUNTIME, Graph, Value
from zsl_export.siglip import float_ops, int8_ops
from zsl_export.siglip.int8_ops import Product
from zsl_export.siglip.layers import Attention, Block, Linear, Mlp, Norm, Pooling, flat_rotation
from zsl_export.siglip.merging import Merger
from zsl_runtime.core.arrays import Floats


class Int8Tower:
    def __init__(self, graph: Graph, merger: Merger, width: int) -> None:
        self._graph = graph
        self._merger = merger
        self._width = width
        # A Kronecker product, so that the one rotation that happens at run time is two small products.
        rows = max(size for size in range(1, math.isqrt(width) + 1) if width % size == 0)
        self._factors = flat_rotation(rows), flat_rotation(width // rows)
        self._rotation = np.kron(*self._factors)
        # With the mean taken out here, each later LayerNorm is an RMS norm, which a rotation leaves alone.
        self._into_stream = self._rotation - self._rotation.mean(axis=0)

    @property
    def _tokens(self) -> int:
        return self._merger.tokens

    def first_block(self, x: Value, block: Block, typical_tokens: Floats) -> Value:
        """Takes plain tokens, (tokens, width), and starts the rotated stream.

        This block's norms amplify faint channels, which rotating its input would bury in rounding noise.
        """
        graph, attention, mlp = self._graph, block.attention, block.mlp
        centred = typical_tokens - typical_tokens.mean(axis=1, keepdims=True)
        spread = np.sqrt(np.mean(centred**2 / (centred.var(axis=1, keepdims=True) + 1e-12), axis=0))

        readers = np.hstack([attention.query.weight, attention.key.weight, attention.value.weight])
        mixed, out = self._attend(self._balanced(x, block.norm, readers, spread), attention)
        x = graph.op("Add", x, int8_ops.token_scale(graph, mixed, self._tokens)(out))
        update = self._feed_forward(self._balanced(x, mlp.norm, mlp.up.weight, spread), mlp)
        return graph.op("Add", self._enter_stream(x), update)

    def float_blocks(self, x: Value, blocks: list[Block]) -> Value:
        """In place of `first_block`: they stay in fp32, and then the rotated stream starts."""
        graph = self._graph
        x = graph.op("Unsqueeze", x, [0])
        for block in blocks:
            x = float_ops.mlp(graph, float_ops.attend(graph, x, block), block.mlp)
        return self._enter_stream(graph.op("Squeeze", x, [0]))

    def block(self, x: Value, block: Block, index: int) -> Value:
        graph = self._graph
        mixed, out = self._attend(self._rotated(x, block.norm), block.attention)
        x = graph.op("Add", x, int8_ops.image_scale(graph, mixed, out.then(self._into_stream)))
        if self._merger.merges_in(index):
            x = graph.op(
                "Squeeze", self._merger.merge(graph.op("Unsqueeze", x, [0]), index, self._rotation), [0]
            )
        return graph.op("Add", x, self._feed_forward(self._rotated(x, block.mlp.norm), block.mlp))

    def pool(self, x: Value, pooling: Pooling) -> Value:
        """The rotated stream to (1, width)."""
        graph, attention, mlp = self._graph, pooling.attention, pooling.mlp
        key, value = (
            layer.after_gain_of(pooling.norm).reading(self._rotation)
            for layer in (attention.key, attention.value)
        )
        normal = graph.op("Unsqueeze", self._rms_norm(x, pooling.norm), [0])
        x = float_ops.pool_attention(
            graph, normal, replace(pooling, attention=replace(attention, key=key, value=value)), self._merger
        )
        hidden = int8_ops.token_scale(graph, float_ops.layer_norm(graph, x, mlp.norm), 1)(mlp.up)
        hidden = graph.op("Gelu", hidden, approximate=mlp.gelu)
        return graph.op("Add", x, int8_ops.gelu_token_scale(graph, hidden, 1)(mlp.down))

    def _enter_stream(self, x: Value) -> Value:
        graph, (left, right) = self._graph, self._factors
        centred = graph.op("Sub", x, graph.op("ReduceMean", x, [1]))
        grid = graph.op("Reshape", centred, [self._tokens, len(left), len(right)])
        rotated = graph.op("MatMul", left.T, graph.op("MatMul", grid, right))
        return graph.op("Reshape", rotated, [self._tokens, self._width])

    def _rms_norm(self, x: Value, norm: Norm) -> Value:
        return self._graph.op("RMSNormalization", x, np.ones(self._width), epsilon=norm.epsilon)

    def _rotated(self, x: Value, norm: Norm) -> Product:
        product = int8_ops.fixed_scale(self._graph, self._rms_norm(x, norm))
        return lambda layer: product(layer.after_gain_of(norm).reading(self._rotation))

    def _balanced(self, x: Value, norm: Norm, readers: Floats, spread: Floats) -> Product:
        """Share each channel's range evenly between activations and the weights that read them."""
        weight_spread = np.abs(norm.gain) * readers.std(axis=1)
        gain = np.sqrt(
            np.maximum(weight_spread, 1e-4 * weight_spread.max() + 1e-12) / np.maximum(spread, 1e-3)
        )
        normal = float_ops.layer_norm(self._graph, x, Norm(gain, np.zeros_like(gain), norm.epsilon))
        product = int8_ops.token_scale(self._graph, normal, self._tokens)
        return lambda layer: product(layer.after_gain_of(replace(norm, gain=norm.gain / gain)))

    def _attend(self, product: Product, attention: Attention) -> tuple[Value, Linear]:
        """The heads' outputs, each rotated to flatten its outliers, and the projection that reads them."""
        graph = self._graph
        head_rotation = np.kron(np.eye(attention.heads), flat_rotation(attention.head_size)).astype(
            np.float32
        )
        query, key, value = (
            graph.op("Reshape", product(layer), [self._tokens, attention.heads, attention.head_size])
            for layer in (attention.query, attention.key, attention.value.then(head_rotation))
        )
        # transBatch reads (tokens, heads, size) in place, which saves three transposes.
        logits = graph.op(
            "FusedMatMul",
            query,
            key,
            alpha=attention.head_size**-0.5,
            transB=1,
            transBatchA=1,
            transBatchB=1,
            domain=ONNX_RUNTIME,
        )
        shares = graph.op("Softmax", self._merger.by_size(logits, rank=3))
        mixed = graph.op("FusedMatMul", shares, value, transBatchB=1, domain=ONNX_RUNTIME)
        joined = graph.op(
            "Reshape", graph.op("Transpose", mixed, perm=[1, 0, 2]), [self._tokens, self._width]
        )
        return joined, attention.out.reading(head_rotation)

    def _feed_forward(self, product: Product, mlp: Mlp) -> Value:
        hidden = self._graph.op("Gelu", product(mlp.up), approximate=mlp.gelu)
        return int8_ops.gelu_token_scale(self._graph, hidden, self._tokens)(mlp.down.then(self._into_stream))
