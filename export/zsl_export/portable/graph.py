"""The portable graph: an image encoder, and then a trace of the very code with which the runtime decides."""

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
    """`encoder` is an image graph in fp32 or fp16. All that follows it is in fp32, so nothing overflows."""
    _check_against_the_runtime(bundle, decider)
    graph, recipe = Graph(), image_recipe(bundle)
    pixels = graph.input(PIXELS, np.uint8, [_BATCH, recipe.height, recipe.width, 3])
    model = _finished(
        graph, graph.inline(onnx.load(encoder, load_external_data=False), pixels), bundle, decider
    )
    onnx.load_external_data_for_model(model, str(encoder.parent))
    return model


def graph_from_vectors(bundle: Bundle, decider: Decider) -> onnx.ModelProto:
    """The part that follows the encoder."""
    graph = Graph()
    vectors = graph.input("vectors", np.float32, [_BATCH, _probes(bundle).shape[1]])
    return _finished(graph, vectors, bundle, decider)


def outputs_of(decider: Decider, vectors: Floats) -> tuple[Reals, Reals, NDArray[np.intp]]:
    """Every label's score and fit, and the index of the label that is given."""
    scores = decider.head.score(vectors)
    if decider.known:
        scores = decider.known.applied_to_vectors(scores, vectors)
    found = decide(scores, decider.policy)
    return (
        found.score[:, None] * np.exp(found.ranks),
        sigmoid(scores.fit_log_odds).round(DECIMALS),
        np.where(found.given > 0, found.best, UNKNOWN),
    )


def _finished(graph: Graph, vectors: Value, bundle: Bundle, decider: Decider) -> onnx.ModelProto:
    trace = Trace(
        graph, graph.op("Shape", vectors, end=1), lambda name: onnx.load_from_string(bundle.read(name))
    )
    one = _probes(bundle)[:1]
    with np.errstate(all="ignore"):  # a trace computes on zeros
        scores, fits, label = outputs_of(decider, unit_length(trace.array(vectors, one, one[0].shape)))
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
    session = onnxruntime.InferenceSession(model, providers=["CPUExecutionProvider"])
    found = session.run([SCORES, FITS], {"vectors": vectors})
    if not np.allclose(found, outputs_of(decider, vectors)[:2], rtol=0, atol=_MOST_ERROR):
        raise UntraceableError("would give other scores there")
