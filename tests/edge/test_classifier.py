import itertools
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from helpers import LABELS
from zsl_edge import Classifier, LabelError, ZslError


def labels_of(classifier, sources):
    return [row.label for row in classifier.classify(sources)]


def test_labels_and_unknown(classifier, photos):
    rows = list(classifier.classify(photos))
    assert [(row.status, row.label) for row in rows] == [
        ("ok", "astronaut"),
        ("ok", "cat"),
        ("ok", "rocket"),
        ("unknown", None),
    ]
    assert sorted(candidate.label for candidate in rows[-1].top) == sorted(LABELS)


@pytest.mark.parametrize("name", ["cat", "animals", "an animal", "고양이", "猫"])
def test_unknown_works_with_one_label(pretrained, photos, name):
    assert labels_of(Classifier([name]), photos) == [None, name, None, None]


def test_closed_set_and_threshold(pretrained, photos):
    assert labels_of(Classifier(["cat"], closed_set=True), photos) == ["cat"] * 4
    assert labels_of(Classifier(["cat"], threshold=1), photos) == [None] * 4


def test_a_description_is_encoded_and_the_label_printed(pretrained, photos):
    with Classifier({"sku_1": "a cat", "sku_2": "a rocket"}) as described:
        # The astronaut, first, poses with a model of a rocket, and could go either way.
        assert labels_of(described, photos)[1:] == ["sku_1", "sku_2", None]
    with pytest.raises(ZslError, match="closed"):
        described.classify(photos)


def test_a_path_an_image_and_an_array_agree(classifier, photos):
    path = photos / "cat.jpg"
    image = Image.open(path)
    sources = [path, str(path), image, np.asarray(image), np.asarray(image)[None]]
    rows = [row for source in sources for row in classifier.classify(source)]
    assert [row.source for row in rows] == [str(path)] * 3 + [None] * 2
    assert len({replace(row, source=None) for row in rows}) == 1


def test_a_result_does_not_depend_on_the_other_images(classifier, photos):
    paths = sorted(photos.iterdir())
    alone = [next(classifier.classify(path)) for path in paths]
    assert list(classifier.classify(paths[::-1] * 2)) == alone[::-1] * 2


def test_callers_may_close_images_and_refill_buffers(classifier, photos):
    def sources():
        buffer = np.empty((200, 200, 3), np.uint8)
        for name in ("cat", "rocket"):
            with Image.open(photos / f"{name}.jpg") as image:
                yield image
                buffer[:] = image.resize((200, 200))
            yield buffer

    assert labels_of(classifier, sources()) == ["cat", "cat", "rocket", "rocket"]


def test_results_are_lazy(classifier, photos):
    assert next(classifier.classify(itertools.repeat(photos / "cat.jpg"))).label == "cat"


def test_bad_images_are_rows(classifier):
    rows = list(
        classifier.classify(
            ["missing.jpg", np.zeros((8, 8, 3)), np.zeros((3, 8, 8), np.uint8), np.zeros((0, 8), np.uint8)]
        )
    )
    assert [row.status for row in rows] == ["error"] * 4
    assert "No such file" in rows[0].error
    assert "float64" in rows[1].error


def test_baked_labels_may_pick_a_subset(baked, classifier, photos):
    assert Classifier(bundle=baked.folder).labels == (*LABELS, "C++", "C#")
    assert list(Classifier(LABELS, bundle=baked.folder).classify(photos)) == list(classifier.classify(photos))
    assert labels_of(Classifier(["Cat.", "C#"], bundle=baked.folder), photos) == [None, "Cat.", None, None]
    assert Classifier(["C++", "C#"], bundle=baked.folder).labels == ("C++", "C#")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"labels": ["horse"]}, "not among the labels baked"),
        ({"labels": {"cat": "a lion"}}, "another description"),
        ({"labels": ["cat", "Cat"]}, "name the same class"),
        ({"prompts": "a drawing of a {}"}, "another prompt"),
        ({"labels": "labels.txt"}, "classes="),
        ({"labels": []}, "empty"),
        ({"labels": ["cat"], "classes": Path("labels.txt")}, "not both"),
    ],
)
def test_unusable_labels_fail_before_any_image(baked, arguments, message):
    with pytest.raises(LabelError, match=message):
        Classifier(bundle=baked.folder, **arguments)
