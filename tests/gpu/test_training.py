"""Each method and gate learns with CUDA. Nothing is saved, so neither FAISS nor ONNX Runtime is needed."""

from itertools import cycle
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("onnx")
pytest.importorskip("safetensors")
pytest.importorskip("torch")

import torch

from glyphs import write_glyphs
from zsl_edge.training import train
from zsl_edge.training.data import TrainingData
from zsl_edge.training.episodic import train as episodic
from zsl_edge.training.options import CONV4, EPISODIC_METHODS, GATES, METHODS, EpisodeOptions, TrainOptions
from zsl_runtime.backends import flat_index
from zsl_runtime.backends.devices import Device
from zsl_runtime.core.arrays import unit_length
from zsl_runtime.encoders.features import Features
from zsl_runtime.labels.attributes import read_attributes
from zsl_runtime.labels.label import Label

SEEN, CLASSES = 25, 30


@pytest.fixture(autouse=True)
def _without_bundles(monkeypatch):
    monkeypatch.setattr(flat_index, "_USES_FAISS", False)
    for trainer in (train, episodic):
        monkeypatch.setattr(trainer, "check_wheels", lambda: None)
        monkeypatch.setattr(trainer, "write_checkpoint", lambda *_, **record: record)


@pytest.mark.parametrize(("method", "gate"), list(zip(METHODS, cycle(GATES))))
def test_a_method_transfers_to_unseen_classes(method, gate, torch_device, monkeypatch):
    random, labels = np.random.default_rng(0), [Label(f"bird{number}") for number in range(CLASSES)]
    attributes, truth = random.random((CLASSES, 8)), np.arange(CLASSES).repeat(20)
    features = attributes[truth] @ random.random((8, 64)) + 0.03 * random.random((len(truth), 64))
    features, is_seen = unit_length(features.astype(np.float32)), truth < SEEN
    rows = (",".join([label.name, *map(str, row)]) for label, row in zip(labels, attributes, strict=True))
    Path("table.csv").write_text("\n".join(["class,a,b,c,d,e,f,g,h", *rows]))
    images = Features(labels[:SEEN], features[is_seen], truth[is_seen])
    data = TrainingData(images, labels[SEEN:], [read_attributes(Path("table.csv"), ())])
    monkeypatch.setattr(train, "gather_data", lambda *_: data)

    trained = train.train(method, TrainOptions([], gate=gate, device=Device()), Path("checkpoint"))
    task, tested = trained.task, torch.tensor(features[~is_seen], device=torch_device)
    with torch.no_grad():
        best = trained.model.scores(tested, task.descriptions, task.unseen)[:, SEEN:].argmax(dim=1)
    assert np.mean(SEEN + best.cpu().numpy() == truth[~is_seen]) >= 0.9


@pytest.mark.parametrize("method", EPISODIC_METHODS)
def test_episodes_teach_a_network_to_compare_drawings(method, torch_device):
    write_glyphs(Path("seen"), [6] * 60, 0)
    options = TrainOptions([Path("seen")], encoder=CONV4, device=Device())
    record = episodic.train_on_episodes(method, options, EpisodeOptions(8, 3, 210), Path("checkpoint"))
    assert record["validation"]["most_shots"] >= 0.8
