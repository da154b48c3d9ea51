import shutil
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch

import shapes
from zsl_edge import Classifier
from zsl_edge.training.export import export_checkpoint
from zsl_edge.training.options import GATES, METHODS, TrainOptions
from zsl_edge.training.train import train
from zsl_export.options import ExportChanges
from zsl_runtime.backends.nvidia.engine_builder import build_engine
from zsl_runtime.bundle.manifest import CLASS_HEAD_GRAPH, GATE_GRAPH, IMAGE_HEAD_GRAPH, PAIR_GRAPH
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.heads.routing import Routing
from zsl_runtime.labels.label import parse_labels

tensorrt_rtx = find_spec("tensorrt_rtx") and import_module("tensorrt_rtx")  # it has wheels for x86-64 only

FILES = {"attributes": "attributes.csv", "word_vectors": "glove.txt"}


# Every kind of description meets every method in training, but an export takes seconds, so here each method,
# kind, gate and routing appears at least once.
CASES = [
    ("devise", "names", "none", None),
    ("devise", "word_vectors", "ae1", None),
    ("sae", "attributes", "none", None),
    ("sae", "names", "gaussian", Routing.HARD),
    ("fused", "names", "none", None),
    ("fused", "word_vectors", "loop", None),
    ("fused", "attributes", "none", None),
    ("cmt", "word_vectors", None, Routing.WEIGHTED),
    ("cmt", "attributes", "loop", None),
    ("cmt", "names", "none", None),
    ("ldf", "attributes", "ae2", None),
    ("tcn", "attributes", "gaussian", None),
    ("relation", "word_vectors", "none", None),
]


def test_every_method_and_gate_has_a_case():
    assert {case[0] for case in CASES} == set(METHODS)
    assert {case[2] for case in CASES} >= set(GATES)


@pytest.mark.parametrize(("method", "kind", "gate", "routing"), CASES)
def test_the_bundle_gives_the_pytorch_scores(method, kind, gate, routing, task, pretrained, monkeypatch):
    for limit in ("_FEWEST_TO_READ_HEAD", "_FEWEST_A_CLASS_TO_READ_HEAD"):  # as with plenty of images
        monkeypatch.setattr(f"zsl_edge.training.train.{limit}", 0)
    tables = {kind: task / FILES[kind]} if kind in FILES else {}
    labels = parse_labels([*sorted(shapes.SEEN), *shapes.UNSEEN])
    options = TrainOptions([task / "seen"], tables, labels, gate=gate, routing=routing)
    trained = train(method, options, Path("checkpoint"))
    export_checkpoint(Path("checkpoint"), Path("zsl-model"), ExportChanges())
    photos = sorted(task.glob("test/*/[01].png"))
    rows = list(Classifier(top_k=12, favour_unseen=0.7).classify(photos))
    for graph in Path("zsl-model").glob("*.onnx") if tensorrt_rtx else ():
        if graph.name in (IMAGE_HEAD_GRAPH, CLASS_HEAD_GRAPH, PAIR_GRAPH, GATE_GRAPH):
            assert build_engine(tensorrt_rtx, graph, 8, b"")[0]
    shutil.rmtree("zsl-model")

    model, head, learnt = trained.model, trained.head, trained.task
    features = torch.tensor(np.stack(Embedder(pretrained).embed_all(list(map(str, photos))))).to(
        learnt.features
    )
    with torch.no_grad():
        logits = head.scale * model.scores(features, learnt.descriptions, learnt.unseen).cpu().double()
        odds = trained.gate and torch.tensor(
            trained.calibration.gate.log_odds(trained.gate.scores(features, model))
        )
    seen, unseen = logits[:, : len(shapes.SEEN)], logits[:, len(shapes.SEEN) :]
    if routing:
        novel = (odds + 0.7).sigmoid()[:, None]
        novel = novel.round() if routing is Routing.HARD else novel
        expected = torch.cat([(1 - novel) * seen.softmax(dim=1), novel * unseen.softmax(dim=1)], dim=1)
    else:
        gain = head.gate.weight * odds[:, None] if head.gate else 0
        expected = torch.cat([seen - head.seen_penalty, unseen + 0.7 + gain], dim=1).softmax(dim=1)

    by_label = [{candidate.label: candidate.score for candidate in row.top} for row in rows]
    scores = [[row[label.name] for label in labels] for row in by_label]
    np.testing.assert_allclose(scores, expected, atol=5e-4)
    novelty = [row.novelty for row in rows]
    assert novelty == (
        pytest.approx((odds + 0.7).sigmoid().tolist(), abs=5e-4) if head.gate else [None] * len(rows)
    )
    truth = [path.parent.name.lower().replace("_", " ") for path in photos]
    assert np.mean([row.top[0].label == name for row, name in zip(rows, truth, strict=True)]) >= 0.75
