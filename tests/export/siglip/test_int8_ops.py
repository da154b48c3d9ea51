from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zsl_export.graphs.builder import graph_file
from zsl_export.siglip import int8_ops
from zsl_export.siglip.layers import Linear, flat_rotation
from zsl_runtime.backends.cpu import OnnxRuntimeCpu


@given(st.integers(1, 200))
def test_rotations_are_orthogonal_and_flat(size):
    rotation = flat_rotation(size)
    np.testing.assert_allclose(rotation @ rotation.T, np.eye(size), atol=1e-5)
    assert np.abs(rotation).max() <= np.sqrt(2 / size) + 1e-6


@given(seed=st.integers(0, 1000), exponent=st.integers(-8, 4))
def test_weights_are_within_half_a_step(seed, exponent):
    weight = np.random.default_rng(seed).standard_normal((20, 6), np.float32) * np.float32(10.0**exponent)
    weight[:, 0] = 0
    levels, steps = int8_ops.quantize_weights(weight)
    assert (np.abs(levels * steps - weight) <= 0.5001 * steps).all()


@pytest.mark.parametrize("scaling", [int8_ops.token_scale, int8_ops.gelu_token_scale])
@given(seed=st.integers(0, 1000))
def test_one_huge_token_costs_the_others_nothing(scaling, seed):
    random = np.random.default_rng(seed)
    x = np.maximum(
        random.standard_normal((4, 64), np.float32) * np.float32([[1], [3], [1000], [0]]), np.float32(-0.17)
    )
    layer = Linear(random.standard_normal((64, 32), np.float32), random.standard_normal(32, np.float32))
    with graph_file(Path("product.onnx"), int8_ops.OPSET) as graph:
        graph.output(scaling(graph, graph.input("x", np.float32, x.shape), len(x))(layer), [4, 32])
    expected = x @ layer.weight + layer.bias
    errors = OnnxRuntimeCpu(Path("product.onnx"), widen_int8=True).run(x) - expected
    assert (np.linalg.norm(errors, axis=1) <= 0.05 * np.linalg.norm(expected, axis=1)).all()
