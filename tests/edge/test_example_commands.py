import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image

import shapes
from helpers import WITHOUT_TORCH, rows_of, run
from zsl_edge import Classifier, Encoder
from zsl_edge.data import examples as example_photos
from zsl_runtime.core.errors import DataError, ZslError

CODES = {"sku_0412": "Red_Square", "sku_0413": "Green_Circle", "+++": "Yellow_Triangle"}


@pytest.fixture
def few(task, tmp_path):
    for count, (code, name) in zip((8, 5, 3), CODES.items(), strict=True):
        (tmp_path / "few" / code).mkdir(parents=True)
        for number in range(count):
            shutil.copy(task / "seen" / name / f"{number}.png", tmp_path / "few" / code)
    return tmp_path / "few"


def labels_of(classifier, *sources):
    return [row.label for row in classifier.classify(sources)]


def test_codes_need_no_label_file_and_no_torch(few, task, photos):
    sources = [task / "test" / name for name in CODES.values()]
    result = run("classify", *sources, photos / "cat.jpg", "--examples", few, program=WITHOUT_TORCH)
    assert [row["label"] for row in rows_of(result)] == [code for code in CODES for _ in range(3)] + [None]
    assert "3 labels, 3 of them seen" in result.stderr and "Check" not in result.stderr


def test_labels_without_examples_keep_their_images_and_the_files_spelling(few, task, photos):
    classifier = Classifier(["cat", "SKU 0412", "rocket"], examples=few)
    assert classifier.labels == ("cat", "SKU 0412", "rocket", "+++", "sku_0413")
    sources = photos / "cat.jpg", photos / "rocket.jpg", photos / "wall.jpg", task / "test/Red_Square/0.png"
    assert labels_of(classifier, *sources) == ["cat", "rocket", None, "SKU 0412"]


def test_one_example_of_one_class_is_enough(task, photos, tmp_path):
    (tmp_path / "one/item 7").mkdir(parents=True)
    shutil.copy(task / "seen/Red_Square/0.png", tmp_path / "one/item 7")
    classifier = Classifier(examples="one")
    assert labels_of(classifier, task / "test/Red_Square/0.png", photos / "rocket.jpg") == ["item 7", None]


def test_evaluate_names_the_mislabelled_example_and_scores_both_sides(task, tmp_path):
    shutil.copytree(task / "seen", "few")
    shutil.move("few/Red_Square/0.png", "few/Green_Circle/stray.png")
    result = run("evaluate", task / "test", "--examples", "few", "--adapt", "--json")
    assert (
        'Green_Circle/stray.png: it is an example of "Green_Circle", but looks like "Red_Square"'
        in result.stderr
    )
    figures = json.loads(result.stdout)
    assert figures["seen"] > 85 and figures["unseen"] > 65


def test_examples_add_classes_to_baked_and_trained_bundles(few, task, baked, fused, photos, tmp_path):
    square = task / "test/Red_Square/0.png"
    assert labels_of(Classifier(bundle=baked.folder, examples=few), photos / "cat.jpg", square) == [
        "cat",
        "sku_0412",
    ]
    (tmp_path / "more/pet 1").mkdir(parents=True)
    shutil.copy(photos / "cat.jpg", tmp_path / "more/pet 1")
    trained = Classifier(bundle=fused / "zsl-model", examples="more")
    assert labels_of(trained, photos / "cat.jpg", square) == ["pet 1", "Red_Square"]


def test_baked_examples_give_the_same_rows_without_the_photos(few, task, tiny_encoder):
    options = ["--encoder", tiny_encoder, "--label", "a cat", "--label", "sku_0412"]
    assert run("export", *options, "--output", "plain").returncode == 0
    assert "with examples of 3 classes" in run("export", *options, "--examples", few).stderr
    expected = list(Classifier(bundle="plain", examples=few).classify(task / "test"))
    hidden = shutil.move(few, "hidden")
    rows = list(Classifier().classify(task / "test"))
    assert [(row.label, row.fit, row.score) for row in rows] == [
        (row.label, pytest.approx(row.fit, abs=1e-4), pytest.approx(row.score, abs=1e-4)) for row in expected
    ]
    assert Classifier(["+++", "sku_0413"]).labels == ("+++", "sku_0413")
    assert Classifier(["a cat"]).seen == ()
    assert list(Classifier(examples=hidden).classify(task / "test")) == rows  # copies count once


@pytest.mark.parametrize("region", [None, (0, 0, 0.5, 1)])
def test_examples_in_a_mapping_count_as_their_folders_do(region, few, task, tiny):
    first, second, third = (sorted((few / code).iterdir()) for code in CODES)
    examples = {
        "sku_0412": np.stack([Image.open(path) for path in first]),
        "sku_0413": iter([second[0], second[1].read_bytes(), *map(Image.open, second[2:])]),
        "+++": third[0].parent,
        "no photos yet": [],
    }
    encoder, pictures = Encoder(tiny.folder), [first[0], *task.glob("test/*/0.png")]
    found, wanted = (
        list(Classifier(examples=given, encoder=encoder).classify(pictures, region=region))
        for given in (examples, few)
    )
    assert [(row.label, row.fit, row.score) for row in found] == [
        (row.label, pytest.approx(row.fit, abs=1e-4), pytest.approx(row.score, abs=1e-4)) for row in wanted
    ]


@pytest.mark.parametrize(
    ("examples", "message"),
    [
        (["cat.jpg"], "or a mapping from labels to pictures"),
        ({7: ["cat.jpg"]}, r"examples\[7\]: a label must be text"),
        ({"cat": None}, r"examples\['cat'\] holds a NoneType"),
        ({"cat": [b""]}, r"examples\['cat'\]\[0\]: the file is empty"),
        ({"cat": "absent.jpg"}, '"cat" has no readable image. absent.jpg'),
        ({"cat": np.zeros((8, 8, 3))}, "no readable image.*uint8"),
        (dict.fromkeys(["cat", "dog"], Image.new("RGB", (8, 8))), "are the same picture"),
    ],
)
def test_bad_examples_in_a_mapping_are_named(examples, message, tiny):
    with pytest.raises(DataError, match=message):
        Classifier(examples=examples, bundle=tiny.folder)


def test_bad_examples_are_refused_with_the_cause(few, tiny, monkeypatch):
    with pytest.raises(DataError, match="no folder of examples"):
        Classifier(examples="absent")
    with pytest.raises(DataError, match="has no class"):
        Classifier(examples=few / "+++")
    (few / "broken").mkdir()
    assert len(Classifier(examples=few, bundle=tiny.folder).labels) == 3  # an empty folder is no class
    copy = shutil.copy(few / "+++/0.png", few / "broken")
    with pytest.raises(DataError, match=r"\+/0.png and .*broken/0.png are the same picture"):
        Classifier(examples=few, bundle=tiny.folder)
    os.remove(copy)
    (few / "broken/a.jpg").write_text("no image")
    with pytest.raises(DataError, match='"broken" has no readable image'):
        Classifier(examples=few, bundle=tiny.folder)
    monkeypatch.setattr(example_photos, "MAX_EXAMPLES", 5)
    with pytest.raises(DataError, match="over the limit"):
        Classifier(examples=few)


def test_adapt_keeps_order_errors_and_fits_and_refuses_cameras(task, tiny, tmp_path):
    (tmp_path / "bad.jpg").write_text("no image")
    classifier = Classifier(shapes.CLASSES, bundle=tiny.folder, threshold=0)
    sources = [task / "seen", "bad.jpg", task / "test"]
    plain, adapted = list(classifier.classify(sources)), list(classifier.classify(sources, adapt=True))
    assert [(row.source, row.fit, row.error) for row in adapted] == [
        (r.source, r.fit, r.error) for r in plain
    ]
    assert [row.score for row in adapted] != [row.score for row in plain]

    options = [
        "--bundle",
        tiny.folder,
        *(f"--label={name}" for name in shapes.CLASSES),
        "--threshold=0",
        "--adapt",
    ]
    listed = run("classify", "-", *options, stdin="\n".join(map(str, sources)).encode())
    assert [row["score"] for row in rows_of(listed)] == [row.score for row in adapted]
    with pytest.raises(ZslError, match="cannot watch cameras"):
        classifier.classify("/dev/video9", adapt=True)
    for refused in (
        run("classify", "/dev/video9", *options),
        run("classify", *options, stdin=b"/dev/video9\n"),
    ):
        assert refused.returncode == 2 and "cannot watch cameras" in refused.stderr
