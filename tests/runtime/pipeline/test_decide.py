import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax

from clusters import decided
from zsl_runtime.core.arrays import unit_length
from zsl_runtime.heads.head import Head, Scores
from zsl_runtime.heads.names import name_head
from zsl_runtime.labels.label import Label
from zsl_runtime.pipeline.decide import Decider, Policy


def random_case(bundle, seed, count, policy):
    vectors = unit_length(np.random.default_rng(seed).standard_normal((count + 1, 768), np.float32))
    labels = [Label(str(number)) for number in range(count)]
    return Decider(name_head(bundle, labels, vectors[1:]), policy), vectors[0], vectors[1:]


@given(
    seed=st.integers(0, 1000), count=st.integers(1, 300), top_k=st.integers(1, 9), threshold=st.floats(0, 1)
)
def test_scores_are_a_softmax_over_all_labels(pretrained, seed, count, top_k, threshold):
    decider, image, vectors = random_case(pretrained, seed, count, Policy(top_k, threshold))
    (row,) = decided(decider, [image])
    expected = softmax(vectors @ image * pretrained.manifest.names.logit_scale)
    order = np.argsort(-expected)[:top_k]
    assert [candidate.label for candidate in row.top] == list(map(str, order))
    np.testing.assert_allclose([candidate.score for candidate in row.top], expected[order], atol=1e-5)
    assert 0 <= row.fit <= 1
    assert (row.status, row.label) == (("ok", str(order[0])) if row.fit >= threshold else ("unknown", None))


@given(logits=st.lists(st.integers(-2, 2), min_size=1, max_size=30), top_k=st.integers(1, 40))
def test_tied_labels_keep_their_order(logits, top_k):
    labels = [Label(str(number)) for number in range(len(logits))]
    head = Head(labels, np.zeros(len(labels), bool), lambda _: Scores(*np.array([[logits]] * 2, float)))
    top = decided(Decider(head, Policy(top_k)), np.ones((1, 1), np.float32))[0].top
    assert [int(own.label) for own in top] == sorted(range(len(logits)), key=lambda own: -logits[own])[:top_k]
