"""int8 products in which the first few tokens also get back what rounding lost, for about 16 bits.

Activations are (tokens, batch, width). Each token has a scale of its own, so no text affects another.
Pairs of weights are always limited, so that no CPU saturates.
"""

import math

import numpy as np

from zsl_export.graphs.builder import ONNX_RUNTIME, Graph, Value
from zsl_export.siglip.int8_ops import Product, multiply, quantize_weights
from zsl_export.siglip.layers import Linear, flat_rotation

Bound = Value | list[int]  # of a slice

_ROTATED_TOGETHER = 64  # channels, over which an outlier is spread
_MIDDLE = np.uint8(128)
_FINE_STEP = 1 / 254  # of a step: rounding loses at most half of one


def two_term(graph: Graph, x: Value, tokens: int, width: int, precise: Bound) -> Product:
    """The `precise` tokens' remainders ride along as further rows. The weights' have a second product."""
    size = math.gcd(width, _ROTATED_TOGETHER)
    rotation = flat_rotation(size)
    x = graph.op("MatMul", graph.op("Reshape", x, [-1, size]), rotation)
    x = graph.op("Reshape", x, [tokens, -1, width])
    steps = graph.op("Mul", graph.op("Max", graph.op("ReduceMax", graph.op("Abs", x), [2]), 1e-12), 1 / 127)
    x = graph.op("Div", x, steps)
    levels = graph.op("QuantizeLinear", x, 1.0, _MIDDLE, domain=ONNX_RUNTIME)
    precise_levels = graph.op("Slice", levels, [0], precise)
    rounded = graph.op("DequantizeLinear", precise_levels, 1.0, _MIDDLE, domain=ONNX_RUNTIME)
    remainders = graph.op("Sub", graph.op("Slice", x, [0], precise), rounded)
    fine_levels = graph.op("QuantizeLinear", remainders, _FINE_STEP, _MIDDLE, domain=ONNX_RUNTIME)
    levels = graph.op("Concat", levels, fine_levels, axis=0)

    def product(layer: Linear) -> Value:
        weight = (rotation.T @ layer.weight.reshape(-1, size, len(layer.bias))).reshape(width, -1)
        coarse, coarse_steps = quantize_weights(weight, limit_pairs=True)
        fine, fine_steps = quantize_weights(weight - coarse * coarse_steps, limit_pairs=True)
        sums = multiply(graph, levels, _MIDDLE, coarse, coarse_steps)
        corrections = graph.op(
            "Add",
            graph.op("Mul", graph.op("Slice", sums, [tokens], [2 * tokens]), _FINE_STEP),
            multiply(graph, precise_levels, _MIDDLE, fine, fine_steps),
        )
        corrected = graph.op("Add", graph.op("Slice", sums, [0], precise), corrections)
        sums = graph.op("Concat", corrected, graph.op("Slice", sums, precise, [tokens]), axis=0)
        return graph.op("Add", graph.op("Mul", sums, steps), layer.bias)

    return product
