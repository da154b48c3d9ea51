"""Examples and training photos from one camera must not make its empty frames fit."""

from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageEnhance
from skimage import data
from typer.testing import CliRunner

from frames import draw_forest
from zsl_edge import Classifier, Encoder
from zsl_edge.cli.app import app
from zsl_runtime.encoders.features import Features
from zsl_runtime.heads import fixed_camera
from zsl_runtime.heads.examples import head
from zsl_runtime.labels.label import Label

THINGS = {"cat": data.chelsea(), "cup of coffee": data.coffee()}


def frame(thing, index):
    image = draw_forest()
    if thing in THINGS:
        width = 20 + 45 * index  # the first is barely visible
        image.paste(Image.fromarray(THINGS[thing]).resize((width, width * 2 // 3)), (60 + 70 * index, 300))
    return ImageEnhance.Brightness(image).enhance(0.7 + 0.15 * index)


@pytest.fixture(scope="module")
def encoder(pretrained):
    return Encoder(bundle="pretrained")


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    folder = tmp_path_factory.mktemp("frames")
    for name in (*THINGS, "empty"):
        (folder / name).mkdir()
        for index in range(4):
            frame(name, index).save(folder / name / f"{index}.png")
    return folder


def table(frames, labels):
    rows = [f"{path},{label}" for name, label in labels.items() for path in sorted((frames / name).iterdir())]
    Path("few.csv").write_text("\n".join(["path,label", *rows]))
    return "few.csv"


def labels_of(classifier, frames):
    return [row.label for row in classifier.classify(sorted(frames.glob("*/2.png")))]


def test_examples_leave_an_empty_frame_unknown(encoder, frames, monkeypatch):
    few = table(frames, {thing: thing for thing in THINGS})
    assert labels_of(Classifier(examples=few, encoder=encoder), frames) == [*THINGS, None]
    monkeypatch.setattr(head, "shows_one_place", lambda *_: False)
    assert None not in labels_of(Classifier(examples=few, encoder=encoder), frames)


@pytest.mark.parametrize("name", ["no cat", "state_0"])
def test_a_class_whose_examples_look_empty_keeps_such_frames(encoder, frames, name):
    few = table(frames, {thing: thing for thing in THINGS} | {"empty": name})
    assert labels_of(Classifier(examples=few, encoder=encoder), frames) == [*THINGS, name]


def test_photos_of_different_places_are_left_alone(encoder, pretrained):
    photos = [data.chelsea(), data.coffee(), data.rocket(), draw_forest()]
    vectors = np.stack([item.vector for item in encoder.embed_images(photos)])
    assert not fixed_camera.shows_one_place(pretrained, Features([Label("thing")], vectors, np.zeros(4, int)))


@pytest.mark.slow
def test_training_leaves_an_empty_frame_unknown(pretrained, frames):
    few = table(frames, {thing: thing for thing in THINGS})
    for command in (
        f"train --data {few} --output run",
        "export --checkpoint run --label cat --output bundle",
    ):
        assert CliRunner().invoke(app, command, catch_exceptions=False).exit_code == 0
    rows = Classifier(bundle="bundle").classify([frames / "cat/2.png", frames / "empty/2.png"])
    assert [row.label for row in rows] == ["cat", None]
