"""Examples and training photos from one camera must not make its empty frames fit."""

from itertools import product
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw, ImageEnhance
from skimage import data
from typer.testing import CliRunner

from frames import as_jpeg, draw_forest
from zsl_edge import Classifier, Encoder
from zsl_edge.cli.app import app
from zsl_runtime.heads.background import Background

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
    monkeypatch.setattr(Background, "is_one_place", lambda *_: False)
    assert None not in labels_of(Classifier(examples=few, encoder=encoder), frames)


@pytest.mark.parametrize("name", ["no cat", "state_0"])
def test_a_class_whose_examples_look_empty_keeps_such_frames(encoder, frames, name):
    few = table(frames, {thing: thing for thing in THINGS} | {"empty": name})
    assert labels_of(Classifier(examples=few, encoder=encoder), frames) == [*THINGS, name]


def test_near_copies_as_examples_do_not_make_a_change_of_light_unknown(encoder):
    def door(state, light):
        image = Image.new("RGB", (320, 240), (205, 203, 198))
        pen = ImageDraw.Draw(image)
        pen.rectangle([0, 200, 320, 240], (120, 116, 110))
        pen.rectangle([120, 40, 200, 200], (30, 28, 26) if state == "open" else (130, 85, 45), "white", 5)
        if state == "open":
            pen.polygon([(124, 44), (145, 28), (145, 215), (124, 198)], (130, 85, 45))
        else:
            pen.ellipse([184, 118, 192, 126], (220, 190, 80))
        return as_jpeg(np.asarray(image) * light + np.random.default_rng(0).normal(0, 3, (240, 320, 1)))

    for state, number in product(("open", "closed"), range(3)):
        Path(f"few/door {state}").mkdir(parents=True, exist_ok=True)
        door(state, 1 - 0.02 * number).save(f"few/door {state}/{number}.png")
    later = list(product(("open", "closed"), (0.35, 0.6)))
    rows = Classifier(examples="few", encoder=encoder).classify([door(*pair) for pair in later])
    assert [row.label for row in rows] == [f"door {state}" for state, _ in later]


def test_photos_of_different_places_are_left_alone(encoder, pretrained):
    photos = [data.chelsea(), data.coffee(), data.rocket(), draw_forest()]
    vectors = np.stack([item.vector for item in encoder.embed_images(photos)])
    assert not Background(pretrained).is_one_place(vectors)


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
