"""Products with int8 weights and uint8 activations, for ONNX Runtime's CPU kernels.

Weights have one scale for each output channel. The products differ in how they scale activations, which
are (tokens, width) and belong to one image.
"""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from zsl_export.graphs.builder import ONNX_RUNTIME, Graph, Value, graph_file
from zsl_export.siglip.layers import Linear
from zsl_runtime.core.arrays import Floats

OPSET = 23

Product = Callable[[Linear], Value]  # applies a layer to activations that are already quantised

_MIDDLE = np.uint8(128)
# Optional, but without it ONNX Runtime 1.23 aborts or saturates on a CPU without VNNI.
_WEIGHT_ZERO = np.int8(0)
# Rotated, normalised activations are close to a unit Gaussian. This clips one value in 60,000.
_FIXED_STEP = 4.3 / 127
# GELU never goes below -0.17, so nearly all 256 levels can go to its positive side.
_GELU_FLOOR = 0.17
_GELU_ZERO = np.uint8(12)


def quantize_weights(weight: Floats, limit_pairs: bool = False) -> tuple[NDArray[np.int8], Floats]:
    """x86 without VNNI adds neighbouring products in 16 bits. With `limit_pairs` that cannot saturate."""
    peaks = np.abs(weight).max(axis=0)
    if limit_pairs:
        peaks = np.maximum(peaks, np.abs(weight[:-1:2] + weight[1::2]).max(axis=0, initial=0))
    steps = np.maximum(peaks, np.float32(1e-20)) / np.float32(127)
    return np.rint(weight / steps).astype(np.int8), steps


def multiply(graph: Graph, levels: Value, zero: np.uint8, weight: NDArray[np.int8], steps: Floats) -> Value:
    """(levels - zero) @ (weight x steps), in floats."""
    inputs = levels, weight, 1.0, steps, zero, _WEIGHT_ZERO
    return graph.op("MatMulIntegerToFloat", *inputs, domain=ONNX_RUNTIME)


def fixed_scale(graph: Graph, x: Value) -> Product:
    """For values close to a unit Gaussian. The cheapest: scale and bias are fused into the product."""
    levels = _quantize(graph, x, _FIXED_STEP, _MIDDLE)

    def product(layer: Linear) -> Value:
        weight, steps = quantize_weights(layer.weight, graph.limits_pairs)
        inputs = (levels, weight, _FIXED_STEP, steps, _MIDDLE, _WEIGHT_ZERO, layer.bias)
        return graph.op("MatMulIntegerToFloat", *inputs, domain=ONNX_RUNTIME)

    return product


def exact_pixels(graph: Graph, pixels: Value, layer: Linear) -> Value:
    """For uint8 pixels, which need no rounding. A second product makes up what the weights lose to theirs."""
    coarse, coarse_steps = quantize_weights(layer.weight, graph.limits_pairs)
    fine, fine_steps = quantize_weights(layer.weight - coarse * coarse_steps, graph.limits_pairs)
    first = multiply(graph, pixels, np.uint8(0), coarse, coarse_steps)
    second = multiply(graph, pixels, np.uint8(0), fine, fine_steps)
    return graph.op("Add", graph.op("Add", first, second), layer.bias)


def image_scale(graph: Graph, x: Value, layer: Linear) -> Value:
    """One scale for the whole image, for values with no outliers."""
    weight, steps = quantize_weights(layer.weight, graph.limits_pairs)
    return graph.op("DynamicQuantizeMatMul", x, weight, steps, _WEIGHT_ZERO, layer.bias, domain=ONNX_RUNTIME)


def token_scale(graph: Graph, x: Value, tokens: int) -> Product:
    """A scale for each token, for values of any range."""
    peaks = graph.op("Max", graph.op("ReduceMax", graph.op("Abs", x), [1]), 1e-12)
    return _scaled_by_token(graph, x, graph.op("Mul", peaks, 1 / 127), np.full(tokens, _MIDDLE))


def gelu_token_scale(graph: Graph, x: Value, tokens: int) -> Product:
    """A scale for each token, for GELU's output, where a few tokens are a hundred times the others."""
    steps = graph.op("Mul", graph.op("ReduceMax", x, [1]), 1 / (255 - int(_GELU_ZERO)))
    steps = graph.op("Max", steps, _GELU_FLOOR / int(_GELU_ZERO))
    return _scaled_by_token(graph, x, steps, np.full(tokens, _GELU_ZERO))


def _scaled_by_token(graph: Graph, x: Value, token_steps: Value, zeros: NDArray[np.uint8]) -> Product:
    levels = _quantize(graph, x, graph.op("Reshape", token_steps, [-1]), zeros)

    def product(layer: Linear) -> Value:
        sums = multiply(graph, levels, zeros[0], *quantize_weights(layer.weight, graph.limits_pairs))
        return graph.op("Add", graph.op("Mul", sums, token_steps), layer.bias)

    return product


def _quantize(graph: Graph, x: Value, steps: Value | float, zeros: ArrayLike) -> Value:
    # ONNX Runtime 1.23, the last for Python 3.10, lacks the standard operator at this opset.
    return graph.op("QuantizeLinear", x, steps, zeros, axis=0, domain=ONNX_RUNTIME)


def write_saturation_check(path: Path, limit_pairs: bool = False) -> None:
    """A graph that maps the uint8 [[255]] to zeros, unless the CPU's int8 product saturates."""
    side, largest = 32, 64 if limit_pairs else 127
    with graph_file(path, OPSET) as graph:
        levels = graph.op("Expand", graph.input("level", np.uint8, [1, 1]), [side, side])
        weight = np.full((side, side), largest, np.int8)
        sums = graph.op("MatMulIntegerToFloat", levels, weight, 1.0, 1.0, domain=ONNX_RUNTIME)
        graph.output(graph.op("Sub", sums, 255.0 * largest * side), [side, side])
