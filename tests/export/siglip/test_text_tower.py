import shutil
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import numpy_helper

from zsl_export.graphs.builder import graph_file
from zsl_export.siglip.layers import Linear
from zsl_export.siglip.text_tower import with_less_precision
from zsl_export.siglip.two_term_ops import two_term
from zsl_runtime.backends.cpu import OnnxRuntimeCpu
from zsl_runtime.core.arrays import unit_length

RANDOM = np.random.default_rng(0)


@pytest.mark.parametrize(("tokens", "precise", "width"), [(9, 3, 128), (4, 4, 40), (1, 1, 64), (5, 2, 33)])
def test_the_first_tokens_of_a_product_have_twice_the_bits(tokens, precise, width):
    x = RANDOM.standard_normal((tokens, 2, width), np.float32)
    x *= np.float32(10) ** RANDOM.integers(-2, 4, (tokens, 2, 1)).astype(np.float32)
    layer = Linear(RANDOM.standard_normal((width, 50), np.float32), RANDOM.random(50, np.float32))
    with graph_file(path := Path("product.onnx")) as graph:
        product = two_term(graph, graph.input("x", np.float32, x.shape), tokens, width, [precise])
        graph.output(product(layer), [tokens, 2, 50])
    exact = x @ layer.weight
    errors = np.linalg.norm(OnnxRuntimeCpu(path).run(x) - layer.bias - exact, axis=2)
    errors /= np.linalg.norm(exact, axis=2)
    assert errors[:precise].max() < 2e-4
    assert errors.max() < 2e-2


def test_less_precision_is_close_and_does_not_last(tiny):
    for name in ("text.onnx", "text.onnx.data"):
        shutil.copy(tiny.folder / name, name)
    path, table = Path("text.onnx"), np.load(tiny.folder / "token_table.npy").astype(np.float32)
    rows = RANDOM.choice(table, (3, tiny.manifest.text.length))
    with with_less_precision(path):
        rough = unit_length(OnnxRuntimeCpu(path).run(rows))
    assert path.read_bytes() == (tiny.folder / path).read_bytes()
    assert 0 < np.linalg.norm(rough - unit_length(OnnxRuntimeCpu(path).run(rows)), axis=1).max() < 0.03


def test_no_pair_of_weights_can_saturate_a_cpu_without_vnni(tiny):
    tensors = map(numpy_helper.to_array, onnx.load(tiny.folder / "text.onnx").graph.initializer)
    weights = [tensor.astype(int) for tensor in tensors if tensor.dtype == np.int8 and tensor.ndim == 2]
    assert max(np.abs(weight[::2] + weight[1::2]).max() for weight in weights) in (127, 128)
