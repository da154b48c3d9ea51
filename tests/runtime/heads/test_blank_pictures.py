import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from skimage import data
from typer.testing import CliRunner

import shapes
from clips import write_clip
from frames import blank, dimmed, stamped
from zsl_edge import Classifier
from zsl_edge.cli.app import app
from zsl_runtime.media.blank import is_blank

BLACK, WHITE, SEA = blank(0), blank(255), blank((40, 70, 92), 1)
BLANKS = [BLACK, WHITE, blank(12, 6), blank(128, 40), stamped(blank(90, 3, 0.3), "2024-05-17 03:12")]


def labels_of(classifier, sources, **options):
    return [row.label for row in classifier.classify(sources, **options)]


def save(folder, images):
    Path(folder).mkdir(parents=True)
    for number, image in enumerate(images):
        image.save(f"{folder}/{number}.png")


@pytest.fixture(scope="module")
def watcher(pretrained):
    return Classifier(["cat", "person", "carpet", "door"], bundle="pretrained")


def test_blank_photos_and_frames_are_unknown_also_from_the_cache(watcher):
    save("night", BLANKS)
    write_clip("night/clip.mp4", [np.asarray(BLACK)] * 2, rate=1)
    before = watcher.cached
    for adapt in (False, False, True):
        assert labels_of(watcher, "night", adapt=adapt) == [None] * 7
    assert watcher.cached - before >= 14


def test_so_are_frames_with_bars_a_message_a_speck_or_coarse_noise(watcher):
    bars, message, speck = blank(0), blank(0), blank(0)
    ImageDraw.Draw(bars).rectangle([40, 0, 280, 240], "grey")
    ImageDraw.Draw(message).text((130, 115), "NO SIGNAL", "white", font_size=12)
    ImageDraw.Draw(speck).point((150, 100), "white")
    assert labels_of(watcher, [bars, message, speck, blank(128, 30, size=(80, 60))]) == [None] * 4


def test_a_dim_photo_is_still_read(watcher):
    photos = [dimmed(data.chelsea(), 0.1), dimmed(data.chelsea(), 0.04), dimmed(data.astronaut(), 0.05)]
    assert labels_of(watcher, photos) == ["cat", "cat", "person"]


def test_closed_set_still_picks_a_label(pretrained):
    (row,) = Classifier(["cat", "person"], bundle="pretrained", closed_set=True).classify(BLACK)
    assert row.label == "person"
    assert row.fit < 0.1


@pytest.mark.parametrize(
    ("label", "picture"),
    [("black screen", BLACK), ("no signal", BLACK), ("lake or sea", SEA), ("green", blank((0, 128, 0)))],
)
def test_a_label_for_a_blank_picture_wins_it(pretrained, label, picture):
    assert labels_of(Classifier(["person", label], bundle="pretrained"), picture) == [label]


def test_only_examples_of_blank_frames_take_blank_frames(pretrained):
    random = np.random.default_rng(0)
    for name in ("red circle", "blue square"):
        save(f"few/{name[:3]}1", [shapes.draw(name, random).resize((16, 16))])
    assert labels_of(Classifier(examples="few", bundle="pretrained"), BLANKS[:3]) == [None] * 3
    save("few/fault7", [blank(10, 6, seed=seed) for seed in (1, 2, 3)])
    assert labels_of(Classifier(examples="few", bundle="pretrained"), BLANKS[2]) == ["fault7"]


@pytest.mark.slow
def test_baked_and_trained_bundles_reject_them(baked, fused):
    for bundle in (baked.folder, fused / "zsl-model"):
        assert labels_of(Classifier(bundle=bundle), BLANKS[:3]) == [None] * 3


def test_evaluate_counts_them_as_unknown(pretrained):
    save("test/person", BLANKS)
    result = CliRunner().invoke(app, ["evaluate", "test", "--label=person", "--label=cat", "--json"])
    assert json.loads(result.stdout)["unknown"] == 100


@pytest.mark.parametrize("multi_label", [False, True])
def test_a_blank_picture_is_no_evidence_that_a_thing_is_absent(pretrained, multi_label):
    classifier = Classifier(["car", "no car"], bundle="pretrained", multi_label=multi_label)
    rows = classifier.classify([*BLANKS, dimmed(data.chelsea(), 0.1)])
    assert [(row.label, row.reason) for row in rows] == [(None, "blank")] * len(BLANKS) + [("no car", None)]


def test_a_page_of_small_print_is_not_blank(pretrained):
    page = Image.new("RGB", (1240, 1754), "white")
    sentence = "the tenant shall pay rent on or before each first day of a month"
    for line, words in enumerate(np.random.default_rng(0).choice(sentence.split(), (45, 20))):
        ImageDraw.Draw(page).text((140, 140 + 33 * line), " ".join(words), fill="black", font_size=24)
    assert is_blank(np.asarray(page.resize((224, 224))))
    assert labels_of(Classifier(["document", "cat"], bundle="pretrained"), page) == ["document"]
