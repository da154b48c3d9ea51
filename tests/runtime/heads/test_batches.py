"""Every kind of head scores an image alike, whatever else is in its batch."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from clusters import assert_given_labels_fit, decided
from zsl_runtime.core.arrays import unit_length
from zsl_runtime.encoders.features import Features
from zsl_runtime.heads.adaptation import adapt
from zsl_runtime.heads.loading import load_head
from zsl_runtime.heads.names import name_head
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.label import Label, parse_labels
from zsl_runtime.pipeline.decide import Decider, Policy

LABELS = [Label(name) for name in ("cat", "dog", "animal", "rocket", "boat")]


def random_vectors(count, size):
    return unit_length(1 + np.random.default_rng(count).standard_normal((count, size), np.float32))


@pytest.mark.parametrize("kind", ["names", "examples", "adapted"])
def test_a_row_does_not_depend_on_its_neighbours(tiny, kind):
    images = random_vectors(300, 96)
    examples = Features(LABELS[:3], random_vectors(12, 96), np.arange(12) // 4, list("abcdefghijkl"))
    head = load_head(tiny, LabelRequest(LABELS, examples=examples if kind == "examples" else None))
    decider = Decider(adapt(head, images[:200], 0) if kind == "adapted" else head, Policy())
    assert decided(decider, images) == [decided(decider, [image])[0] for image in images]


@settings(max_examples=40)
@given(
    st.integers(0, 999), st.floats(0, 1), st.sets(st.sampled_from(["examples", "none", "adapted", "tags"]))
)
def test_no_label_is_given_unless_its_own_fit_reaches_the_threshold(tiny, seed, threshold, kinds):
    random = np.random.default_rng(seed)
    lines = [
        "cat",
        "no cat",
        "animal",
        "man with a hat",
        "man without a hat",
        "day",
        "night",
        "boat",
        "boat\ta ship",
    ]
    labels = parse_labels(random.permutation(lines)[: random.integers(1, 10)].tolist())
    images = unit_length(random.standard_normal((60, 96), np.float32))
    classes = labels[:2] * ("examples" in kinds) + [Label("(none)")] * ("none" in kinds)
    count = 3 * len(classes)
    examples = Features(classes, images[:count], np.arange(count) // 3, [""] * count) if classes else None
    head = load_head(tiny, LabelRequest(labels, examples=examples), multi_label="tags" in kinds)
    head = adapt(head, images, 0) if "adapted" in kinds else head
    assert_given_labels_fit(head, images, threshold, random.random(60) < 0.1)


def test_each_label_has_a_fit_that_the_others_do_not_change(tiny):
    images, names = random_vectors(20, 96), random_vectors(len(LABELS), 96)
    together = name_head(tiny, LABELS, names).score(images).fit_log_odds
    for column, label in enumerate(LABELS):
        alone = name_head(tiny, [label], names[[column]]).score(images).fit_log_odds
        np.testing.assert_allclose(alone[:, 0], together[:, column], atol=1e-4)


def test_very_many_labels_score_alike_in_one_product(pretrained):
    names, images = random_vectors(6000, 768), random_vectors(20, 768)
    head = name_head(pretrained, [Label(str(number)) for number in range(len(names))], names)
    alone = np.concatenate([head.score(image[None]).logits for image in images])
    np.testing.assert_allclose(head.score(images).logits, alone, atol=1e-4)
