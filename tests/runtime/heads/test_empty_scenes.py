import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageDraw
from skimage import data
from typer.testing import CliRunner

from clips import write_clip
from frames import draw_forest, stamped
from zsl_edge import Classifier, Encoder
from zsl_edge.cli.app import app
from zsl_runtime.bundle.manifest import EMPTY_VECTORS
from zsl_runtime.encoders.label_vectors import name_vectors
from zsl_runtime.heads.background import Background
from zsl_runtime.heads.names import name_head
from zsl_runtime.labels.label import Label

ANIMALS = ["deer", "bear", "cat", "person"]


def draw_room():
    image = Image.new("RGB", (640, 480), (205, 203, 198))
    pen = ImageDraw.Draw(image)
    pen.polygon([(0, 0), (130, 0), (130, 330), (0, 420)], (180, 178, 174))
    pen.polygon([(0, 420), (130, 330), (640, 330), (640, 480), (0, 480)], (120, 116, 110))
    return image


FOREST, ROOM = draw_forest(), draw_room()
BANNER = stamped(FOREST, "DEER TRAIL  12C 05/17/2024", bar="black")


@pytest.fixture(scope="module")
def encoder(pretrained):
    return Encoder(bundle="pretrained")


def labels_of(encoder, labels, sources, **options):
    return [row.label for row in Classifier(labels, encoder=encoder, **options).classify(sources)]


def without_phrases(bundle, **changes):
    files = {name: file for name, file in bundle.manifest.files.items() if name != EMPTY_VECTORS}
    return replace(bundle, manifest=replace(bundle.manifest, files=files, **changes))


def test_empty_scenes_are_unknown_and_a_thing_is_not(encoder):
    assert labels_of(encoder, ANIMALS, [FOREST, ROOM, data.chelsea()]) == [None, None, "cat"]


def test_an_empty_scene_is_told_from_a_thing_that_has_no_label(encoder):
    rows = Classifier([*ANIMALS, "beach"], encoder=encoder).classify([FOREST, data.coffee(), data.chelsea()])
    assert [row.reason for row in rows] == ["empty", "other", None]


@pytest.mark.parametrize("multi_label", [False, True])
def test_words_for_the_whole_picture_label_any_picture(encoder, multi_label):
    pictures = [data.coffee(), FOREST, ROOM]
    found = labels_of(encoder, ["indoors", "taken outdoors"], pictures, multi_label=multi_label)
    assert found == ["indoors", "taken outdoors", "indoors"]
    assert labels_of(encoder, ["night", "dog"], data.coffee(), multi_label=multi_label) == [None]


@pytest.mark.parametrize(
    "labels", ["sunrise,sunset", "spring,fall", "cartoon,painting", "light,dark", "clean,dirty"]
)
def test_an_ordinary_photo_is_not_forced_into_a_pair_that_does_not_suit_it(encoder, labels):
    found = labels_of(encoder, labels.split(","), [data.chelsea(), data.astronaut()])
    assert set(found) <= {None, "light", "clean"}


def test_a_label_for_a_scene_wins_that_scene(encoder):
    assert labels_of(encoder, [*ANIMALS, "forest", "empty room"], [FOREST, ROOM]) == ["forest", "empty room"]


@pytest.mark.parametrize("has_text_encoder", [True, False])
def test_a_bundle_without_the_phrases_rejects_an_empty_scene(encoder, pretrained, has_text_encoder):
    labels = list(map(Label, ANIMALS))
    bundle = without_phrases(pretrained, text=pretrained.manifest.text if has_text_encoder else None)
    head = name_head(bundle, labels, name_vectors(pretrained, labels))
    images = np.stack([item.vector for item in encoder.embed_images([ROOM, data.chelsea()])])
    assert (head.score(images).fit > 0.5).tolist() == [False, True]


def test_stored_phrases_are_those_that_the_text_encoder_gives(tiny):
    encoded = Background(without_phrases(tiny)).scenes
    cosines = tiny.array(EMPTY_VECTORS) @ encoded.T  # export encodes them with less precision
    assert cosines.argmax(axis=1).tolist() == list(range(len(encoded)))
    assert cosines.diagonal().min() > 0.9999


def test_a_banner_is_read_only_for_a_label_about_text_whatever_is_cached(encoder):
    BANNER.save("banner.png")
    write_clip("banner.mp4", [np.asarray(BANNER)], rate=1)
    sources, text = ["banner.png", "banner.mp4"], "text that says deer trail"
    for _ in range(2):
        assert labels_of(encoder, ANIMALS, sources) == [None, None]
        assert labels_of(encoder, ["text that says bear creek", text], sources) == [text, text]
    assert labels_of(encoder, ["bear", "deer"], BANNER, prompts="a caption that says {}") == ["deer"]


def test_a_banner_does_not_change_what_is_under_it(encoder):
    cat = Image.fromarray(data.chelsea())
    banners = [stamped(cat, text, bar="black") for text in ("DEER TRAIL", "BEAR CREEK")]
    first, second = Classifier(ANIMALS, encoder=encoder).classify(banners)
    assert first.label == second.label == "cat"
    assert first.fit == pytest.approx(second.fit, abs=0.01)


def test_the_banner_of_a_none_example_does_not_count_against_a_label(encoder):
    Path("few/(none)").mkdir(parents=True)
    stamped(FOREST, "A CAT  12C 05/17/2024", bar="black").save("few/(none)/0.png")
    cat = stamped(Image.fromarray(data.chelsea()), "DEER TRAIL", bar="black")
    (row,) = Classifier(ANIMALS, encoder=encoder).classify(cat)
    assert list(Classifier(ANIMALS, encoder=encoder, examples="few").classify(cat)) == [row]


def test_a_photo_without_banners_is_encoded_once_for_all_labels(encoder):
    Image.fromarray(data.coffee()).save("coffee.png")
    list(encoder.embed_images("coffee.png"))
    classifier = Classifier(ANIMALS, encoder=encoder)
    list(classifier.classify("coffee.png"))
    assert classifier.cached == 1


def test_evaluate_hides_banners_too(pretrained):
    Path("test/deer").mkdir(parents=True)
    stamped(Image.fromarray(data.grass()), "A DEER", 0.08, bar="white").save("test/deer/0.png")
    BANNER.save("test/deer/1.png")
    result = CliRunner().invoke(app, ["evaluate", "test", "--label=deer", "--label=cat", "--json"])
    assert json.loads(result.stdout)["unknown"] == 100
