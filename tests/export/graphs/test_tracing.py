"""A traced function gives, for a batch, what NumPy gives for each row. What cannot be traced is refused."""

import numpy as np
import onnxruntime
import pytest
from PIL import Image
from skimage import data

from frames import blank, dimmed, stamped
from zsl_export.graphs.builder import Graph
from zsl_export.graphs.tracing import Trace, UntraceableError
from zsl_runtime.media.banners import without_banners
from zsl_runtime.media.blank import is_blank

ROWS = np.random.default_rng(0).standard_normal((5, 1, 6), np.float32)
TABLE = np.arange(12.0).reshape(6, 2)


def written_through_a_view(x):
    x = x.copy()
    view, copy = x[:, 1:4], x[:, [1, 1, 3]]
    view *= 2
    x[:, 2] = -np.inf
    copy[:, 0] += 1
    return np.hstack([x, view, copy])


def indexed_after_a_write(x):
    table = np.full((1, 6), 3.0, like=x)
    table[:, ::2] = x[:, :3]
    return table[0][x.argmax(axis=1)]


FUNCTIONS = [
    written_through_a_view,
    indexed_after_a_write,
    lambda x: (x + TABLE.T[:, None]).max(axis=2)[1],
    lambda x: np.sort(x)[:, ::-2],
    lambda x: np.take_along_axis(x, np.argpartition(x, 2)[:, :3], 1).sum(axis=1),
    lambda x: np.asarray(TABLE, like=x)[x.argmin(axis=1)],
    lambda x: x[np.arange(1), x.argmax(axis=1), None] - x,
    lambda x: np.maximum.reduceat(x, np.r_[0, 1, 4], axis=1) + np.add.reduceat(x[0], np.r_[0, 3, 4]),
    lambda x: TABLE[:2] @ x.reshape(1, 3, 2).transpose(0, 2, 1) @ TABLE[:3, 0] + np.ptp(abs(x)),
    lambda x: np.logaddexp.reduce(1000 * x[0] - 5000),
    lambda x: np.hstack([x[:, :0], TABLE[:1], x @ TABLE, x[:, :0].max(axis=1, keepdims=True, initial=7)]),
    lambda x: ((x > 0) & ~(x >= 1)).sum(axis=1) / 3 + x.round(1).clip(-1, 1),
]


def traced(function, one=ROWS[0]):
    graph = Graph()
    rows = graph.input("rows", np.float32, ["batch", *one.shape])
    trace = Trace(graph, graph.op("Shape", rows, end=1), None)
    result = function(trace.array(rows, one))
    graph.output(trace.tensor(result, np.float32), ["batch", *result.shape])
    graph.drop_unused()
    return onnxruntime.InferenceSession(graph.model("test").SerializeToString())


@pytest.mark.parametrize("function", FUNCTIONS)
def test_the_graph_gives_what_numpy_gives(function):
    (found,) = traced(function).run(None, {"rows": ROWS})
    np.testing.assert_allclose(found, [function(row) for row in ROWS], rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("side", [60, 224])
def test_the_tests_on_pixels_give_what_they_give_in_the_runtime(side):
    photo = Image.fromarray(data.rocket())
    pictures = [photo, dimmed(data.rocket(), 0.1), Image.new("RGB", (320, 240), "white")]
    pictures += [blank(shade, noise, 0.1) for shade in (0, 120, 250) for noise in (0, 10)]
    pictures += [stamped(one, "DEER TRAIL 12C", at_top=top) for one in pictures[::2] for top in (False, True)]
    pixels = np.array([one.resize((side, side), Image.Resampling.BILINEAR) for one in pictures])
    for function in (is_blank, without_banners):
        expected = list(map(function, pixels))
        assert side < 224 or not (np.all(expected) or np.array_equal(expected, pixels))
        (found,) = traced(function, pixels[0]).run(None, {"rows": pixels.astype(np.float32)})
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x if x.max() > 0 else -x,
        lambda x: x * float(x[0, 0]),
        lambda x: TABLE[x.argmax(axis=1)],
        lambda x: np.maximum(x, 0, out=np.zeros((1, 6))),
        lambda x: np.maximum(x, 0, out=x, where=TABLE[:, 0] > 3),
        lambda x: x[x > 0],
        lambda x: x @ x[0],
        lambda x: x.cumsum(),
        np.sin,
        np.median,
    ],
)
def test_what_cannot_be_traced_is_refused(function):
    with pytest.raises(UntraceableError, match="cannot be a portable graph"):
        traced(function)
