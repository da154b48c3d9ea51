import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from clusters import decided
from zsl_runtime.core.arrays import unit_length
from zsl_runtime.heads.head import Head, Margin, Scores
from zsl_runtime.heads.names import name_head
from zsl_runtime.labels.label import Label
from zsl_runtime.pipeline.decide import Decider, Policy
from zsl_runtime.pipeline.options import LabelOptions


def random_case(bundle, seed, count, policy):
    vectors = unit_length(np.random.default_rng(seed).standard_normal((count + 1, 768), np.float32))
    labels = [Label(str(number)) for number in range(count)]
    return Decider(name_head(bundle, labels, vectors[1:]), policy), vectors[0], vectors[1:]


@given(
    seed=st.integers(0, 1000), count=st.integers(1, 300), top_k=st.integers(1, 9), threshold=st.floats(0, 1)
)
def test_scores_are_a_softmax_over_all_labels(pretrained, seed, count, top_k, threshold):
    decider, image, vectors = random_case(pretrained, seed, count, Policy(top_k, threshold, closed_set=True))
    (row,) = decided(decider, [image])
    expected = softmax(vectors @ image * pretrained.manifest.names.logit_scale)
    order = np.argsort(-expected)[:top_k]
    assert [candidate.label for candidate in row.top] == list(map(str, order))
    np.testing.assert_allclose([candidate.score for candidate in row.top], expected[order], atol=1e-5)
    assert 0 <= row.fit <= 1
    assert (row.status, row.label, row.reason) == ("ok", str(order[0]), None)


@given(logits=st.lists(st.integers(-2, 2), min_size=1, max_size=30), top_k=st.integers(1, 40))
def test_tied_labels_keep_their_order(logits, top_k):
    labels = [Label(str(number)) for number in range(len(logits))]
    head = Head(
        labels,
        np.zeros(len(labels), bool),
        lambda _: Scores(np.array([logits], float), {Margin.MATCH: np.ones((1, len(logits)))}),
    )
    top = decided(Decider(head, Policy(top_k)), np.ones((1, 1), np.float32))[0].top
    assert [int(own.label) for own in top] == sorted(range(len(logits)), key=lambda own: -logits[own])[:top_k]


def row_for(logits, policy=None, as_tags=False, **margins):
    scores = Scores(
        np.array([logits], float), {Margin[name]: np.array([own], float) for name, own in margins.items()}
    )
    head = Head([Label(name) for name in "abc"], np.zeros(3, bool), lambda _: scores, gives_tags=as_tags)
    return decided(Decider(head, policy or Policy()), np.ones((1, 1), np.float32))[0]


@pytest.mark.parametrize("as_tags", [False, True])
@pytest.mark.parametrize(
    ("margins", "reason"),
    [
        ({"CONTENT": [-1, -1, -1], "PRESENCE": [-1, -1, -1], "MATCH": [-9, -9, -9]}, "blank"),
        ({"CONTENT": [-1, 1, 1], "PRESENCE": [1, -1, -1], "MATCH": [9, 9, 9]}, "empty"),
        ({"UNLIKE_NONE": [-1, -1, -1], "MATCH": [9, 9, 9]}, "empty"),
        ({"PRESENCE": [-1, 1, 1], "MATCH": [9, -1, -1]}, "other"),
        ({"PRESENCE": [5, 5, 5], "MATCH": [9, -1, -1]}, None),
    ],
)
def test_the_reason_is_the_test_that_the_last_labels_failed(margins, reason, as_tags):
    row = row_for([5, 0, 0], as_tags=as_tags, **margins)
    assert (row.reason, row.status, row.label) == ((reason, "unknown", None) if reason else (None, "ok", "a"))


@pytest.mark.parametrize("margin", ["CONTENT", "PRESENCE", "UNLIKE_NONE"])
def test_a_raised_threshold_calls_no_more_pictures_blank_or_empty(margin):
    rows = (
        row_for([5, 0, 0], Policy(threshold=0.9), MATCH=[9] * 3, **{margin: [own] * 3}) for own in (1, -1)
    )
    assert [row.reason == "other" for row in rows] == [True, False]


def test_a_leader_that_does_not_fit_gives_way_and_the_row_has_its_own_labels_figures():
    row = row_for([9, 2, 0], MATCH=[-3, 2, 8])
    assert [candidate.label for candidate in row.top] == ["b", "c", "a"]
    assert (row.label, row.score, row.fit) == ("b", 0.880797, 0.880797)
    forced = row_for([9, 2, 0], Policy(closed_set=True), MATCH=[-3, 2, 8])
    assert (forced.label, forced.fit) == ("a", 0.047426)


def test_a_label_that_is_probably_wrong_is_unsure_unless_that_is_turned_off():
    assert row_for([0, 0, 0], MATCH=[9, 9, 9]).reason == "unsure"
    assert row_for([0, 0, 0], Policy(min_confidence=0), MATCH=[9, 9, 9]).label == "a"


@pytest.mark.parametrize(
    ("given", "least"),
    [({}, 0.4), ({"threshold": 0.1}, 0.1), ({"threshold": 0.1, "min_confidence": 0.7}, 0.7)],
)
def test_the_default_confidence_is_no_higher_than_the_threshold(tiny, given, least):
    assert Policy.of(tiny.manifest, LabelOptions(**given)).min_confidence == least
