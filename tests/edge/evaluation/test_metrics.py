from dataclasses import astuple

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from zsl_edge.evaluation.metrics import Outcomes, auroc
from zsl_edge.evaluation.tsne import map_images_and_classes

IS_SEEN = np.array([True, True, False, False])


def test_a_case_worked_by_hand():
    logits_and_truth = [
        ([5, 0, 1, 0], 0),  # right; the seen labels lead by 4
        ([3, 0, 1, 0], 0),  # right; 2
        ([0, 0, 1, 0], 0),  # right only among seen labels; -1
        ([6, 0, 0, 0], 1),  # wrong; 6
        ([0, 0, 2, 0], 2),  # right; -2
        ([4, 0, 1, 0], 2),  # right only among unseen labels; 3
        ([0, 0, 0, 3], 3),  # right; -3
    ]
    logits, truth = (np.array(column) for column in zip(*logits_and_truth, strict=True))
    metrics = Outcomes.of(logits.astype(float), truth, IS_SEEN).metrics()
    seen, unseen = (2 / 3 + 0) / 2, (1 / 2 + 1) / 2
    # U climbs to 3/4 while S is 1/2, and the last quarter at a penalty of 3, where S is 1/6.
    area = 3 / 4 * 1 / 2 + 1 / 4 * 1 / 6
    expected = [(seen + unseen) / 2, 1, unseen, seen, 6 / 13, area]
    assert astuple(metrics) == pytest.approx([100 * value for value in expected])


def test_tied_images_cross_together():
    assert Outcomes.of(np.array([[1.0, 0, 0.5, 0]] * 2), np.array([0, 2]), IS_SEEN).metrics().ausuc == 50


def test_metrics_without_their_images_are_none():
    logits, truth = np.eye(4)[[0, 0, 0, 2]], np.array([0, 0, 0, 1])
    assert astuple(Outcomes.of(logits, truth, IS_SEEN).metrics()) == pytest.approx(
        (50, None, None, 50, None, None)
    )
    assert astuple(Outcomes.of(logits, truth, np.zeros(4, bool)).metrics()) == pytest.approx(
        (50, 50, 50, None, None, None)
    )


@given(seed=st.integers(0, 1000), penalty=st.floats(-3, 3))
def test_the_curve_is_what_each_penalty_gives(seed, penalty):
    random = np.random.default_rng(seed)
    logits, truth = random.standard_normal((40, 4)), np.r_[0, 2, random.integers(4, size=38)]
    shifted = Outcomes.of(logits - penalty * IS_SEEN, truth, IS_SEEN).metrics()
    curve = Outcomes.of(logits, truth, IS_SEEN).curve()
    assert curve.harmonic_at(np.array([penalty]))[0] == pytest.approx(shifted.harmonic)
    assert curve.area == pytest.approx(shifted.ausuc)


def test_the_map_puts_images_by_their_class():
    random = np.random.default_rng(0)
    centres, truth = np.eye(5, 20), np.arange(5).repeat(20)
    vectors = centres[truth] + 0.05 * random.standard_normal((100, 20))
    points = map_images_and_classes(vectors, centres @ vectors.T)
    assert (np.linalg.norm(points[:100, None] - points[100:], axis=2).argmin(axis=1) == truth).all()


@given(st.lists(st.tuples(st.integers(0, 5), st.booleans()), max_size=30))
def test_auroc_counts_pairs(items):
    scores, is_positive = (
        np.array([score for score, _ in items], float),
        np.array([flag for _, flag in items], bool),
    )
    pairs = [(high > low) + (high == low) / 2 for high in scores[is_positive] for low in scores[~is_positive]]
    assert auroc(scores, is_positive) == (pytest.approx(np.mean(pairs)) if pairs else None)
