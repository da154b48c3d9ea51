"""A negated label is decided by the evidence for what it negates."""

from dataclasses import replace

import numpy as np
import pytest
from skimage import data

from zsl_export.exporter import bake_labels
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.checksummed import records_of
from zsl_runtime.core.arrays import unit_length
from zsl_runtime.core.origin import Origin
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.features import Features
from zsl_runtime.heads.adaptation import adapt
from zsl_runtime.heads.head import Margin
from zsl_runtime.heads.loading import load_head
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.label import parse_labels
from zsl_runtime.media.items import Picture
from zsl_runtime.pipeline.decide import Policy, decide


@pytest.fixture(scope="module")
def images(pretrained):
    """An astronaut beside a flag, a cat, a rocket, a man with a camera, and a black frame."""
    pictures = [data.astronaut(), data.chelsea(), data.rocket(), data.camera(), np.zeros((64, 64), np.uint8)]
    return np.stack(Embedder(pretrained).embed_all([Picture(Origin(None), pixels) for pixels in pictures]))


def head_for(bundle, names, **request):
    return load_head(bundle, LabelRequest(parse_labels(names), **request))


def scores_of(head, images):
    return next(head.in_batches(images, np.arange(len(images)) == 4))


def answers(head, images):
    found = decide(scores_of(head, images), Policy())
    return [
        head.labels[best].name if given else None for best, given in zip(found.best, found.given, strict=True)
    ]


@pytest.mark.parametrize("no", ["no cat", "Non-Cat", "other\twithout a cat"])
def test_a_pair_covers_every_picture_that_shows_something(pretrained, images, no):
    head, no = head_for(pretrained, [no, "cat"]), no.split("\t")[0]
    assert answers(head, images) == [no, "cat", no, no, None]
    match = scores_of(head, images).margins[Margin.MATCH]
    np.testing.assert_allclose(match[:, 0], -match[:, 1])


def test_a_thing_is_given_beside_its_negation_only_where_it_is_given_alone(pretrained, images):
    mixed = unit_length(np.random.default_rng(0).dirichlet([0.5] * 5, 300).astype(np.float32) @ images)
    alone, paired = (
        np.equal(answers(head_for(pretrained, names), mixed), "person")
        for names in (["person"], ["person", "no person"])
    )
    assert alone.tolist() == paired.tolist() and 0 < alone.mean() < 1


def test_alone_it_is_unknown_where_the_thing_is_there(pretrained, images):
    assert answers(head_for(pretrained, ["no cat"]), images) == ["no cat", None, "no cat", "no cat", None]


def test_it_gives_way_to_any_label_that_fits_and_keeps_its_own_fit(pretrained, images):
    head = head_for(pretrained, ["no cat", "cat", "rocket", "no rocket"])
    assert answers(head, images)[1:3] == ["cat", "rocket"]
    assert answers(head, images)[3] in ("no cat", "no rocket")
    assert (scores_of(head, images).fit_log_odds[1:3] > 0).tolist() == [[0, 1, 0, 1], [1, 0, 1, 0]]


def test_a_subject_must_be_there_and_the_thing_chooses_the_side(pretrained, images):
    names = ["person with a tripod", "person without a tripod", "cat"]
    assert answers(head_for(pretrained, names), images) == [names[1], "cat", None, names[0], None]


@pytest.mark.parametrize(("taught", "rows"), [(["cat"], [2]), (["cat", "no cat"], [2, 1])])
def test_examples_decide(pretrained, images, taught, rows):
    """They call the rocket a cat."""
    noise = np.random.default_rng(0).standard_normal((4 * len(rows), images.shape[1]), np.float32)
    vectors = unit_length(images[rows].repeat(4, axis=0) + 0.01 * noise)
    examples = Features(parse_labels(taught), vectors, np.arange(len(vectors)) // 4, ["x"] * len(vectors))
    found = answers(head_for(pretrained, ["cat", "no cat"], examples=examples), images)
    assert found[2] == "cat"
    assert found[1 if "no cat" in taught else 0] == "no cat"


def test_adapting_never_chooses_the_side_that_does_not_fit(pretrained, images):
    shares = np.random.default_rng(0).dirichlet([0.5] * 4, 300).astype(np.float32)
    mixed = unit_length(shares @ images[:4])
    head = adapt(head_for(pretrained, ["cat", "no cat", "rocket", "astronaut", "tripod"]), mixed, 0.5)
    found = decide(scores := head.score(mixed), Policy(min_confidence=0))
    assert (scores.fit_log_odds[np.arange(300), found.best] >= 0)[found.given > 0].all()


def baked_with(folder, names):
    manifest = bake_labels(Bundle.open(folder), parse_labels(names))
    return Bundle(folder, replace(manifest, files=records_of(folder)))


def test_a_baked_bundle_scores_as_its_text_encoder_did(tiny, tiny_copy):
    names = ["no dog", "man with a hat", "man without a hat", "cat", "not a cat"]
    bundle = baked_with(tiny_copy, names)
    vectors = unit_length(np.random.default_rng(0).standard_normal((9, 96), np.float32))
    assert [label.name for label in load_head(bundle, LabelRequest()).labels] == names
    for some in (names, names[2:3], names[4:]):
        baked, expected = (head_for(each, some).score(vectors) for each in (bundle, tiny))
        np.testing.assert_allclose(baked.logits, expected.logits, atol=1e-4)
        np.testing.assert_allclose(baked.fit_log_odds, expected.fit_log_odds, atol=1e-4)


def test_labels_that_were_baked_without_their_parts_are_negated_too(tiny_copy):
    bundle = baked_with(tiny_copy, ["cat", "no cat", "man with a hat", "man without a hat", "no dog"])
    format_2 = replace(bundle, manifest=replace(bundle.manifest, implied_labels=None))
    vectors = unit_length(np.random.default_rng(0).standard_normal((9, 96), np.float32))
    fits = load_head(format_2, LabelRequest()).score(vectors).margins[Margin.MATCH]
    np.testing.assert_allclose(fits[:, [1, 3]], -fits[:, [0, 2]])
    assert fits.shape[1] == 5
