import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import solve_sylvester

import shapes
from helpers import WITHOUT_TORCH, rows_of, run
from zsl_edge.training.export import export_checkpoint
from zsl_edge.training.folds import make_folds
from zsl_edge.training.material import TrainOptions
from zsl_edge.training.methods import METHODS, method_named
from zsl_edge.training.methods.devise import hinge_rank_loss
from zsl_edge.training.methods.sae import sylvester_solver
from zsl_edge.training.model import Task, unit
from zsl_edge.training.train import train
from zsl_export.options import ExportChanges
from zsl_runtime.descriptions import describe, read_table
from zsl_runtime.embedding import embed_files
from zsl_runtime.label_vectors import name_vectors
from zsl_runtime.labels import parse_labels
from zsl_runtime.progress import SILENT

FILES = {"attributes": "attributes.csv", "word_vectors": "glove.txt"}


@pytest.mark.parametrize("kind", ["names", *FILES])
@pytest.mark.parametrize("method", METHODS)
def test_the_bundle_gives_the_pytorch_scores_without_pytorch(method, kind, task, pretrained):
    tables = {kind: task / FILES[kind]} if kind in FILES else {}
    trained = train(method, TrainOptions([task / "seen"], tables), Path("checkpoint"))
    export_checkpoint(Path("checkpoint"), Path("zsl-model"), ExportChanges())
    options = ["--classes", task / "labels.txt", "--top-k", 12, "--favour-unseen", 0.7]
    rows = rows_of(run("classify", task / "test", *options, program=WITHOUT_TORCH))
    shutil.rmtree("zsl-model")

    unseen, head = parse_labels(shapes.UNSEEN), trained.record.head
    parts = {"names": name_vectors(pretrained, unseen)}
    parts |= {kind: describe(unseen, [read_table(kind, path, unseen)]) for kind, path in tables.items()}
    device = trained.task.features.device
    descriptions = torch.as_tensor(np.hstack([parts[kind] for kind in head.inputs]), device=device)
    features = torch.as_tensor(
        np.stack(embed_files(pretrained, [row["source"] for row in rows], SILENT)), device=device
    )
    logits = head.scale * trained.model.scores(features, trained.task.descriptions, descriptions).cpu()
    logits += torch.tensor([-head.seen_penalty] * len(shapes.SEEN) + [0.7] * len(unseen))

    order = [*sorted(shapes.SEEN), *shapes.UNSEEN]
    scores = [[{item["label"]: item["score"] for item in row["top"]}[name] for name in order] for row in rows]
    np.testing.assert_allclose(scores, logits.softmax(dim=1), atol=2e-4)
    truth = [Path(row["source"]).parent.name.lower().replace("_", " ") for row in rows]
    assert np.mean([row["top"][0]["label"] == name for row, name in zip(rows, truth, strict=True)]) >= 0.8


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


def linear_task(classes, images_a_class, kind="attributes", size=6):
    random = torch.Generator().manual_seed(0)
    descriptions, mixing = (
        torch.rand(classes, size, generator=random),
        torch.randn(size, 32, generator=random),
    )
    targets = torch.arange(classes).repeat(images_a_class)
    features = unit(descriptions[targets] @ mixing + 0.1 * torch.randn(len(targets), 32, generator=random))
    return Task(
        features, targets, descriptions, {kind: size}, torch.ones(classes, dtype=torch.bool), 100, -10, 0
    )


@pytest.mark.parametrize("name", METHODS)
def test_each_method_transfers_to_classes_that_it_never_saw(name):
    whole, method = linear_task(46, 10), method_named(name)
    seen, of_seen = torch.arange(46) < 40, whole.targets < 40
    model = method.fit(whole.part(seen, of_seen), method.defaults(whole.shape))
    scores = model.scores(whole.features[~of_seen], whole.descriptions[seen], whole.descriptions[~seen])
    assert (scores[:, 40:].argmax(dim=1) + 40 == whole.targets[~of_seen]).float().mean() >= 0.8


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
