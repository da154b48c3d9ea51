"""What the user said about a picture stands, when that very picture is classified."""

import csv
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from typer.testing import CliRunner

from clips import scene, write_clip
from zsl_edge import Classifier, Encoder
from zsl_edge.cli.app import app

# Each is against its looks, and against the other examples.
SAID = {"cat": "rocket", "rocket": "cat", "astronaut": "(none)", "wall": "cat"}


@pytest.fixture(scope="module")
def encoder(pretrained):
    return Encoder("pretrained")


@pytest.fixture
def few(photos):
    for name, label in SAID.items():
        Path("few", label).mkdir(parents=True, exist_ok=True)
        shutil.copy(photos / f"{name}.jpg", f"few/{label}/renamed {len(name)}.jpg")
    for name in ("cat", "rocket"):
        for number, view in enumerate((scene(name), scene(name)[:, ::-1])):
            Image.fromarray(view).save(f"few/{name}/{number}.png")
    return "few"


def table(*rows):
    with open("corrections.csv", "w", newline="") as file:
        csv.writer(file).writerows([("source", "label", "time", "region", "box"), *rows])
    return "corrections.csv"


def said(classifier, photos, **options):
    rows = classifier.classify([photos / f"{name}.jpg" for name in SAID], **options)
    return [row.label or row.reason for row in rows]


def test_a_copy_under_any_name_gets_its_label_and_another_picture_does_not(few, photos, encoder):
    expected = ["rocket", "cat", "empty", "cat"]
    strict = Classifier(["astronaut"], examples=few, encoder=encoder, threshold=0.99, min_confidence=0.99)
    assert said(strict, photos) == said(strict, photos, adapt=True) == expected
    assert next(strict.classify((photos / "cat.jpg").read_bytes())).label == "rocket"
    usual = Classifier(["astronaut"], examples=few, encoder=encoder)
    assert next(usual.classify(scene("cat")[8:])).label == "cat"
    assert said(Classifier(examples=few, encoder=encoder, closed_set=True), photos)[:2] == expected[:2]


def test_baked_examples_stand_until_a_given_one_corrects_them(few, photos, tiny_encoder):
    result = CliRunner().invoke(app, ["export", "--encoder", str(tiny_encoder), "--examples", few])
    assert result.exit_code == 0, result.output
    assert said(Classifier(), photos) == ["rocket", "cat", "empty", "cat"]
    corrected = Classifier(examples=table([photos / "cat.jpg", "(none)"], [photos / "wall.jpg", "rocket"]))
    assert said(corrected, photos) == ["empty", "cat", "empty", "rocket"]


def test_it_gets_all_of_its_tags_and_no_other(photos, encoder, notes):
    cat, rocket, astronaut = (photos / f"{name}.jpg" for name in ("cat", "rocket", "astronaut"))
    examples = table(
        [cat, "pizza"], [cat, "sku_7"], [rocket, "rocket"], [rocket, "cat"], [astronaut, "(none)"]
    )
    classifier = Classifier(["cat", "person"], examples=examples, encoder=encoder, multi_label=True)
    tags = [{tag.label for tag in row.tags} for row in classifier.classify([cat, rocket, astronaut])]
    assert tags == [{"pizza", "sku_7"}, {"rocket", "cat"}, set()]
    assert "Check" not in notes.text


def test_a_frame_stands_though_it_reuses_an_earlier_ones_result(encoder):
    random = np.random.default_rng(0)
    frames = [(scene("cat") + random.integers(-3, 4, (240, 320, 3))).clip(0, 255) for _ in range(4)]
    write_clip("a.mp4", [frame.astype(np.uint8) for frame in frames], rate=1)
    shutil.copy("a.mp4", "b.mp4")
    classifier = Classifier(examples=table(["a.mp4", "cat", 0], ["a.mp4", "dog", 2]), encoder=encoder)
    for _ in ("decoded", "cached"):
        assert [row.label for row in classifier.classify("a.mp4")] == ["cat", "cat", "dog", "cat"]
    assert classifier.reused
    assert list(classifier.classify("b.mp4", reuse=False))[2].label == "dog"


@pytest.mark.parametrize("option", ["region", "boxes"])
def test_a_crop_stands_as_the_report_saves_it(option, encoder):
    Image.fromarray(np.hstack([scene("cat"), scene("rocket"), scene("wall")])).save("a.jpg")
    found = [{"category": "1", "conf": 0.9, "bbox": [x, 0.1013, 0.3117, 0.8]} for x in (0.0071, 0.3433)]
    Path("boxes.json").write_text(json.dumps({"images": [{"file": "a.jpg", "detections": found}]}))
    options = {option: {"region": ["a=7,3,311,229", "b=331,5,301,233"], "boxes": "boxes.json"}[option]}
    rows = list(Classifier(["cat", "rocket"], encoder=encoder).classify("a.jpg", **options))
    assert [row.label for row in rows] == ["cat", "rocket"]
    lines = [
        ["a.jpg", label, "", row.region, list(row.box)]
        for row, label in zip(rows, ["dog", "(none)"], strict=True)
    ]
    again = Classifier(["cat", "rocket"], examples=table(*lines), encoder=encoder).classify(
        "a.jpg", **options
    )
    assert [(row.label, row.fit) for row in again] == [("dog", 1), (None, 0)]
