import shutil
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import solve_sylvester

import shapes
from helpers import WITHOUT_TORCH, rows_of, run
from linear_tasks import linear_task, split_task
from zsl_edge.training.core.tensors import unit
from zsl_edge.training.export import export_checkpoint
from zsl_edge.training.methods import method_named
from zsl_edge.training.methods.devise import hinge_rank_loss
from zsl_edge.training.methods.ldf import triplet_loss
from zsl_edge.training.methods.sae import sylvester_solver
from zsl_edge.training.methods.tcn import class_similarity
from zsl_edge.training.options import GATES, METHODS, TrainOptions
from zsl_edge.training.train import train
from zsl_edge.training.validation.folds import make_folds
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
def test_the_bundle_gives_the_pytorch_scores_without_pytorch(
    method, kind, gate, routing, task, pretrained, monkeypatch
):
    for limit in ("_FEWEST_TO_READ_HEAD", "_FEWEST_A_CLASS_TO_READ_HEAD"):  # as with plenty of images
        monkeypatch.setattr(f"zsl_edge.training.train.{limit}", 0)
    tables = {kind: task / FILES[kind]} if kind in FILES else {}
    labels = parse_labels([*sorted(shapes.SEEN), *shapes.UNSEEN])
    options = TrainOptions([task / "seen"], tables, labels, gate=gate, routing=routing)
    trained = train(method, options, Path("checkpoint"))
    export_checkpoint(Path("checkpoint"), Path("zsl-model"), ExportChanges())
    photos = sorted(task.glob("test/*/[01].png"))
    rows = rows_of(run("classify", *photos, "--top-k", 12, "--favour-unseen", 0.7, program=WITHOUT_TORCH))
    for graph in Path("zsl-model").glob("*.onnx") if tensorrt_rtx else ():
        if graph.name in (IMAGE_HEAD_GRAPH, CLASS_HEAD_GRAPH, PAIR_GRAPH, GATE_GRAPH):
            assert build_engine(tensorrt_rtx, graph, 8, b"")[0]
    shutil.rmtree("zsl-model")

    model, head, own = trained.model, trained.head, trained.task
    features = torch.tensor(np.stack(Embedder(pretrained).embed_all(list(map(str, photos))))).to(own.features)
    with torch.no_grad():
        logits = head.scale * model.scores(features, own.descriptions, own.unseen).cpu().double()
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

    scores = [
        [{item["label"]: item["score"] for item in row["top"]}[own.name] for own in labels] for row in rows
    ]
    np.testing.assert_allclose(scores, expected, atol=5e-4)
    novelty = [row["novelty"] for row in rows]
    assert novelty == (
        pytest.approx((odds + 0.7).sigmoid().tolist(), abs=5e-4) if head.gate else [None] * len(rows)
    )
    truth = [path.parent.name.lower().replace("_", " ") for path in photos]
    assert np.mean([row["top"][0]["label"] == name for row, name in zip(rows, truth, strict=True)]) >= 0.75


@given(
    seed=st.integers(0, 1000),
    weight=st.floats(0.01, 1000),
    size=st.integers(1, 9),
    classes=st.integers(2, 12),
)
def test_sae_agrees_with_scipy(seed, weight, size, classes):
    random = np.random.default_rng(seed)
    x, s = (
        random.standard_normal((60, 14)),
        random.standard_normal((classes, size))[random.integers(classes, size=60)],
    )
    expected = solve_sylvester(s.T @ s, weight * x.T @ x, (1 + weight) * s.T @ x)
    np.testing.assert_allclose(
        sylvester_solver(torch.tensor(x), torch.tensor(s))(weight), expected, atol=1e-8
    )


def test_the_hinge_rank_loss_by_hand():
    scores = torch.tensor([[1.0, 0.95, 1.2, 0.0], [0.0, 2.0, 0.0, 0.0]])
    # The first image has violations of 0.05 and 0.3, and the second none.
    assert hinge_rank_loss(scores, torch.tensor([0, 1]), 0.1) == pytest.approx(0.175 / 2)


@pytest.mark.parametrize("kind", ["names", *FILES])
@pytest.mark.parametrize("name", METHODS)
def test_each_method_transfers_to_classes_that_it_never_saw(name, kind):
    seen, unseen = split_task(kind)
    method = method_named(name)
    with torch.no_grad():
        model = method.fit(seen, method.defaults(seen.shape))
        scores = model.scores(unseen.features, seen.descriptions, unseen.descriptions)
    assert (scores[:, len(seen.descriptions) :].argmax(dim=1) == unseen.targets).float().mean() >= 0.8


def test_tcn_rebuilds_seen_classes_from_unseen_ones():
    random = np.random.default_rng(0)
    unseen = np.abs(random.standard_normal((4, 9)))
    seen = np.vstack([np.abs(random.standard_normal((5, 9))), np.zeros(9)])
    weights = np.linalg.solve(unseen @ unseen.T + np.eye(4), unseen @ seen.T).T
    assert (weights < 0).any()
    weights[weights < 1e-3] = 0
    found = class_similarity(torch.tensor(seen), torch.tensor(unseen))
    np.testing.assert_allclose(found[:5], weights[:5] / weights[:5].sum(axis=1, keepdims=True), atol=1e-6)
    assert not found[5].any()


def test_tcn_learns_from_the_unseen_descriptions():
    seen, unseen = split_task("attributes")
    method = method_named("tcn")
    with torch.no_grad():
        scores = [
            method.fit(task, {"rounds": 2}).scores(unseen.features, seen.descriptions, unseen.descriptions)
            for task in (seen, seen, replace(seen, unseen=1 - seen.unseen))
        ]
    assert scores[0].equal(scores[1])
    assert not scores[0].equal(scores[2])


def test_the_triplet_loss_by_hand():
    latent = torch.tensor([[0.0], [1.0], [1.5], [4.0]])
    # Anchor by anchor: 1 + 1 - 2.25, 1 + 1 - 0.25, 1 + 6.25 - 0.25 and 1 + 6.25 - 9. Two are positive.
    assert triplet_loss(latent, torch.tensor([0, 0, 1, 1])) == pytest.approx((1.75 + 7) / 4)
    assert triplet_loss(latent, torch.zeros(4)) == 0


def test_ldf_mixes_unseen_prototypes_by_ridge():
    seen, unseen = split_task("attributes")
    method = method_named("ldf")
    with torch.no_grad():
        model = method.fit(seen, method.defaults(seen.shape) | {"rounds": 1})
    known, new = model.defined(seen.descriptions), model.defined(unseen.descriptions)
    mix = torch.linalg.solve(known @ known.T + torch.eye(len(known)), known @ new.T).T
    latent = model.embed_classes(unseen.descriptions)[:, new.shape[1] : -1]
    torch.testing.assert_close(latent, unit(mix @ model.prototypes), atol=1e-4, rtol=0)


def test_devise_on_names_starts_at_the_identity():
    task, method = linear_task(5, 4, "names", 32), method_named("devise")
    scores = method.fit(task, method.defaults(task.shape) | {"steps": 0}).scores(
        task.features, task.descriptions, task.descriptions[:0]
    )
    torch.testing.assert_close(unit(scores), unit(task.features @ task.descriptions.T))


def test_folds_never_test_what_they_train_on():
    whole = linear_task(13, 7)
    folds = make_folds(whole)
    assert sum((~fold.is_seen).sum() for fold in folds) == 13
    for fold in folds:
        assert torch.cdist(fold.task().features, fold.features).min() > 1e-2
        assert len(fold.task().descriptions) == fold.is_seen.sum()
    assert make_folds(linear_task(5, 7)) == make_folds(linear_task(13, 1)) == []
