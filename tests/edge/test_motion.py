"""A cat that is too small for the whole frame walks past a launch pad, and stands."""

import numpy as np
import pytest
from PIL import Image

from clips import noisy, scene, write_clip
from zsl_edge import Classifier, Encoder

SIZE, LEFTS = (1280, 720), [None, None, 200, 800, 800, None]
CAT = [None, None, "cat", "cat", "cat", None]


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    frames = [scene("rocket", SIZE).copy() for _ in LEFTS]
    for frame, left in zip(frames, LEFTS, strict=True):
        if left:
            frame[400:448, left : left + 64] = scene("cat", (64, 48))
    path = tmp_path_factory.mktemp("motion") / "yard.mp4"
    return write_clip(path, noisy(frames, 2), rate=1, options={"preset": "ultrafast", "crf": "20"})


@pytest.fixture(scope="module")
def encoder(pretrained):
    return Encoder("pretrained", windows=True)


def labels(rows):
    return [row.label for row in rows]


def covers(box, left):
    x, y, width, height = np.multiply(box, SIZE * 2)
    return x < left + 32 < x + width < x + 128 and y < 424 < y + height < y + 128


def test_a_close_look_finds_what_the_whole_frame_misses(clip, encoder):
    classifier = Classifier(["cat", "dog"], encoder=encoder)
    assert labels(classifier.classify(clip)) == [None] * 6
    rows = list(classifier.classify(clip, motion=True))
    assert labels(rows) == CAT
    assert all(covers(row.box, left) if left else not row.box for row, left in zip(rows, LEFTS, strict=True))
    cached = classifier.cached
    assert list(classifier.classify(clip, motion=True)) == rows
    assert classifier.cached - cached == 6


def test_a_negation_holds_only_if_neither_look_shows_the_thing(clip, encoder):
    rows = Classifier(["cat", "no cat"], encoder=encoder).classify(clip, motion=True)
    assert labels(rows) == [label or "no cat" for label in CAT]


def test_a_tag_that_the_close_look_found_has_its_box(clip, encoder):
    rows = list(Classifier(["cat", "dog"], encoder=encoder, multi_label=True).classify(clip, motion=True))
    assert labels(rows) == CAT
    assert [(tag.label, tag.box) for tag in rows[2].tags] == [("cat", rows[2].box)]


def test_a_frame_like_the_none_examples_can_still_have_a_small_thing(clip, encoder, tmp_path):
    (tmp_path / "examples/(none)").mkdir(parents=True)
    Image.fromarray(scene("rocket", SIZE)).save("examples/(none)/empty.jpg")
    classifier = Classifier(["cat", "dog"], examples="examples", encoder=encoder)
    assert labels(classifier.classify(clip, motion=True)) == CAT


@pytest.mark.parametrize("adapt", [False, True])
def test_an_event_has_the_things_box_and_a_snapshot_of_the_whole_frame(clip, encoder, adapt):
    classifier = Classifier(["cat", "dog"], encoder=encoder)
    _, event = classifier.classify(clip, motion=True, events=True, snapshots="snapshots", adapt=adapt)
    assert (event.label, event.time) == ("cat", 2)
    assert covers(event.box, 200) or covers(event.box, 800)
    with Image.open(event.snapshot) as snapshot:
        assert snapshot.size == SIZE
