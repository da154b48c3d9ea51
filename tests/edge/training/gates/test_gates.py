import json
import shutil
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import torch

import shapes
from helpers import WITHOUT_TORCH, rows_of, run
from linear_tasks import linear_task, split_task
from zsl_edge import Classifier, ZslError
from zsl_edge.evaluation.metrics import auroc
from zsl_edge.training.export import export_checkpoint
from zsl_edge.training.gates import fit_gate, gate_named
from zsl_edge.training.methods import method_named
from zsl_edge.training.options import GATES, METHODS, TrainOptions
from zsl_edge.training.train import train
from zsl_edge.training.validation.tuning import default_calibration
from zsl_export.options import ExportChanges
from zsl_runtime.heads.routing import Routing
from zsl_runtime.labels.label import parse_labels


@pytest.fixture(scope="module")
def gated(task, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gated")
    options = TrainOptions([task / "seen"], labels=parse_labels(shapes.CLASSES), gate="loop")
    train("fused", options, folder / "checkpoint")
    yield export_checkpoint(folder / "checkpoint", folder / "bundle", ExportChanges()).folder
    shutil.rmtree(folder)


@pytest.mark.parametrize("name", METHODS)
@torch.no_grad()
def test_every_gate_tells_new_classes_with_every_method(name):
    seen, unseen = split_task("attributes")
    is_held_out, method = torch.arange(len(seen.targets)) < 80, method_named(name)
    task = replace(seen.subset(~is_held_out), gate_reads="features")
    model = method.fit(task, method.defaults(task.shape))
    features = torch.cat([seen.features[is_held_out], unseen.features])
    for gate in GATES:
        scores = fit_gate(gate_named(gate), task, model).scores(features, model)
        assert auroc(scores, np.arange(len(scores)) >= 80) > 0.7, gate


@pytest.mark.parametrize("gate", ["gaussian", "loop"])
@pytest.mark.parametrize(("name", "classes"), [("sae", 2), ("sae", 4), ("cmt", 3)])
@torch.no_grad()
def test_with_few_classes_the_threshold_keeps_new_images_of_them(name, classes, gate):
    whole, method, kind = (
        replace(linear_task(classes, 112), gate_reads="features"),
        method_named(name),
        gate_named(gate),
    )
    is_new = torch.arange(len(whole.targets)) >= 12 * classes
    task = whole.subset(~is_new)
    model = method.fit(task, method.defaults(task.shape))
    calibration = default_calibration(model, kind, Routing.JOINT, task)
    scores = fit_gate(kind, task, model).scores(whole.features[is_new], model)
    assert np.mean(scores <= calibration.gate.unknown_threshold) >= 0.95
    assert calibration.routing is (Routing.WEIGHTED if name == "cmt" else Routing.JOINT)


@pytest.mark.parametrize(("routing", "refits"), [(Routing.JOINT, 5), (Routing.HARD, 0)])
@torch.no_grad()
def test_a_network_is_refitted_only_for_a_penalty_that_is_used(routing, refits, monkeypatch):
    task, method = replace(linear_task(4, 8), gate_reads="features"), method_named("relation")
    model = method.fit(task, {"rounds": 1})
    monkeypatch.setattr(method, "fit", fit := Mock(wraps=method.fit))
    calibration = default_calibration(model, gate_named("gaussian"), routing, task)
    assert (fit.call_count, bool(calibration.seen_penalty)) == (refits, bool(refits))


def test_copies_are_left_out_and_a_tiny_class_is_spared_by_the_gate(task):
    for name in ("Red_Square", "Green_Circle"):
        shutil.copytree(task / "seen" / name, f"seen/{name}")
        shutil.copytree(task / "seen" / name, f"seen/{name}/copies")
    shutil.copytree(
        task / "seen/Yellow_Triangle", "seen/Yellow_Triangle", ignore=shutil.ignore_patterns("[1-9]*")
    )
    trained = train("fused", TrainOptions([Path("seen")], gate="loop"), Path("checkpoint"))
    assert torch.bincount(trained.task.targets).tolist() == [8, 8, 1]
    export_checkpoint(Path("checkpoint"), Path("zsl-model"), ExportChanges())
    rows = Classifier(favour_unseen=30).classify(["seen/Red_Square/0.png", "seen/Yellow_Triangle/0.png"])
    assert [(row.label, row.novelty) for row in rows] == [(None, 1), ("Yellow_Triangle", 1)]
    shutil.rmtree("zsl-model")


def test_where_every_label_is_seen_a_novel_image_is_unknown(gated, task, photos):
    classifier = Classifier(shapes.SEEN, bundle=gated)
    members = list(classifier.classify(sorted(task.glob("test/Green_*/*"))))
    others = list(classifier.classify([task / "test/Blue_Triangle", task / "test/Red_Circle", photos]))
    assert {row.status for row in members} == {"ok"}
    assert {(row.status, row.novelty > 0.5) for row in others} == {("unknown", True)}
    assert all(row.fit <= 1 - row.novelty + 2e-6 for row in members + others)


def test_favour_unseen_shifts_the_log_odds_of_novelty(gated, task):
    photo = task / "test/Red_Square/0.png"
    plain, shifted = (
        next(Classifier(bundle=gated, favour_unseen=shift).classify(photo)).novelty for shift in (0, 3)
    )
    assert np.log(shifted / (1 - shifted)) - np.log(plain / (1 - plain)) == pytest.approx(3, abs=0.05)


def test_an_image_of_an_unlisted_seen_class_can_take_an_unseen_label(gated, task):
    rows = Classifier(["red square", "triangle"], bundle=gated).classify(task / "test/Green_Triangle")
    assert [(row.label, row.novelty < 0.5) for row in rows] == [("triangle", True)] * 3


def test_numba_is_loaded_only_for_gaussians(gated, task):
    program = [*WITHOUT_TORCH[:2], WITHOUT_TORCH[2].replace("torch=None", "numba=None, torch=None")]
    (row,) = rows_of(run("classify", task / "test/Red_Circle/0.png", "--bundle", gated, program=program))
    assert (row["label"], row["novelty"] > 0.5) == ("red circle", True)


def test_evaluate_gives_the_auroc(gated, task):
    assert json.loads(run("evaluate", task / "test", "--bundle", gated, "--json").stdout)["gate_auroc"] > 0.9


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("fused", {"gate": "lop"}, 'no gate "lop"'),
        ("fused", {"routing": Routing.HARD}, "needs a --gate"),
        ("cmt", {}, "Add images, or use --gate none"),
        ("tcn", {}, "Give --classes"),
        ("tcn", {"labels": parse_labels(["red square"])}, "at least one label that has no images"),
        ("sae", {"zoom": True}, "--zoom goes with --model ldf"),
        ("ldf", {"zoom": True}, "ResNet or DINOv2"),
    ],
)
def test_options_that_cannot_work_are_named(method, options, message, task):
    for name in ("Red_Square", "Green_Circle", "Blue_Circle"):
        shutil.copytree(task / "test" / name, f"few/{name}")
    with pytest.raises(ZslError, match=message):
        train(method, TrainOptions([Path("few")], **options), Path("checkpoint"))
