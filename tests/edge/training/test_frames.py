"""Labelled frames of a video serve wherever photos are read as pixels."""

from pathlib import Path

import numpy as np
import pytest
import transformers

import shapes
from clips import write_clip
from helpers import run
from zsl_edge.training.episodic.train import train_on_episodes
from zsl_edge.training.options import EpisodeOptions, ImageKind, TrainOptions
from zsl_edge.training.train import train

CLASSES = shapes.SEEN[:4]


@pytest.fixture
def table():
    names, random = np.repeat(CLASSES, 3), np.random.default_rng(0)
    write_clip("clip.mp4", [np.asarray(shapes.draw(name, random)) for name in names], rate=1)
    rows = [f"clip.mp4,{second},{name}" for second, name in enumerate(names)]
    Path("frames.csv").write_text("\n".join(["source,time,label", *rows]))
    return Path("frames.csv")


def test_conv4_trains_on_frames(table, notes):
    wanted = EpisodeOptions(episodes=1, images=ImageKind.DRAWINGS)
    record = train_on_episodes("siamese", TrainOptions([table], encoder="conv4"), wanted, Path("checkpoint"))
    assert (record.episodic.classes, record.episodic.shots, notes.text) == (2, 2, "")


def test_a_zoom_net_trains_on_frames(table):
    config = transformers.ResNetConfig(embedding_size=4, hidden_sizes=[8], depths=[1], layer_type="basic")
    transformers.ResNetModel(config).save_pretrained("small")
    transformers.ConvNextImageProcessorPil(size={"shortest_edge": 32}).save_pretrained("small")
    Path("attributes.csv").write_text("\n".join(shapes.attribute_lines(CLASSES)))
    options = TrainOptions([table], {"attributes": Path("attributes.csv")}, encoder="small", zoom=True)
    assert train("ldf", options, Path("checkpoint")).task.features.unique(dim=0).shape == (12, 16)


def test_the_report_shows_mistaken_frames(table, tiny):
    any_label = ["--threshold=0", "--min-confidence=0"]
    assert run("evaluate", table, "--bundle", tiny.folder, *any_label, "--report=report.html").returncode == 0
    assert 'alt="" title="clip.mp4 at ' in Path("report.html").read_text()
