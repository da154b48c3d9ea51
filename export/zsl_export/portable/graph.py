"""The portable graph: an image encoder, amid a trace of the very code that the runtime runs around it."""

from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto

from zsl_export.graphs.builder import Graph, Value
from zsl_export.graphs.tracing import Trace, UntraceableError
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import PROBES
from zsl_runtime.core.arrays import Floats, Reals, sigmoid, unit_length
from zsl_runtime.encoders.image import image_recipe
from zsl_runtime.heads.loading import load_head
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.media.banners import without_banners
from zsl_runtime.media.blank import is_blank
from zsl_runtime.pipeline.decide import DECIMALS, Decider, Policy, decide
from zsl_runtime.pipeline.known_pictures import KnownPictures
from zsl_runtime.pipeline.options import LabelOptions

PIXELS, SCORES, FITS, LABEL = "pixels", "scores", "fits", "label"
UNKNOWN = -1

_BATCH = "batch"
_MOST_ERROR = 0.01  # of a score or a fit


def own_decider(bundle: Bundle) -> Decider:
    """What `classify` decides by, if it is given the bundle and no options."""
    head = load_head(bundle, LabelRequest())
    return Decider(head, Policy.of(bundle.manifest, LabelOptions()), known=KnownPictures(bundle, None, head))


def whole_graph(bundle: Bundle, decider: Decider, encoder: Path) -> onnx.ModelProto:
    """`encoder` is an image graph in fp32 or fp16. All else is in fp32, so nothing overflows."""
    _check_against_the_runtime(bundle, decider)
    graph, recipe = Graph(), image_recipe(bundle)
    one = np.zeros((recipe.height, recipe.width, 3), np.uint8)
    given = graph.input(PIXELS, np.uint8, [_BATCH, *one.shape])
    levels = graph.op("Cast", given, to=TensorProto.FLOAT)
    trace = _trace(graph, levels, bundle)
    pixels = trace.array(levels, one)
    if decider.head.ignores_banners:  # a SigLIP, whose graph begins with a cast
        given = trace.tensor(without_banners(pixels), np.float32)
    vectors = graph.inline(onnx.load(encoder, load_external_data=False), given)
    model = _finished(trace, vectors, trace.batched(is_blank(pixels), bool), bundle, decider)
    onnx.load_external_data_for_model(model, str(encoder.parent))
    return model


def graph_from_vectors(bundle: Bundle, decider: Decider) -> onnx.ModelProto:
    """The part that follows the encoder and the test for blank pictures."""
    graph = Graph()
    vectors = graph.input("vectors", np.float32, [_BATCH, _probes(bundle).shape[1]])
    blank = graph.input("is_blank", bool, [_BATCH])
    return _finished(_trace(graph, vectors, bundle), vectors, blank, bundle, decider)


def _outputs(
    decider: Decider, vectors: Floats, blank: NDArray[np.bool_]
) -> tuple[Reals, Reals, NDArray[np.intp]]:
    """Every label's score and fit, and the index of the label that is given."""
    scores = decider.head.score(vectors, blank)
    if decider.known:
        scores = decider.known.applied_to_vectors(scores, vectors)
    found = decide(scores, decider.policy)
    return (
        found.score[:, None] * np.exp(found.ranks),
        sigmoid(scores.fit_log_odds).round(DECIMALS),
        np.where(found.given > 0, found.best, UNKNOWN),
    )


def _trace(graph: Graph, batch: Value, bundle: Bundle) -> Trace:
    return Trace(
        graph, graph.op("Shape", batch, end=1), lambda name: onnx.load_from_string(bundle.read(name))
    )


def _finished(
    trace: Trace, vectors: Value, blank: Value, bundle: Bundle, decider: Decider
) -> onnx.ModelProto:
    graph, one = trace.graph, _probes(bundle)[0]
    scores, fits, label = _outputs(
        decider, unit_length(trace.array(vectors, one))[None], trace.array(blank, np.False_)[None]
    )
    for name, shares in ((SCORES, scores), (FITS, fits)):
        graph.output(trace.tensor(shares[0], np.float32), [_BATCH, len(decider.head.labels)], name)
    graph.output(trace.tensor(label[0], np.int64), [_BATCH], LABEL, TensorProto.INT64)
    graph.drop_unused()
    return graph.model("portable")


def _probes(bundle: Bundle) -> Floats:
    return bundle.arrays(PROBES)["vectors"]


def _check_against_the_runtime(bundle: Bundle, decider: Decider) -> None:
    import onnxruntime

    vectors, model = _probes(bundle), graph_from_vectors(bundle, decider).SerializeToString()
    blank = np.arange(len(vectors)) % 2 == 1
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    found = session.run([SCORES, FITS], {"vectors": vectors, "is_blank": blank})
    if not np.allclose(found, _outputs(decider, vectors, blank)[:2], rtol=0, atol=_MOST_ERROR):
        raise UntraceableError("would give other scores there")
