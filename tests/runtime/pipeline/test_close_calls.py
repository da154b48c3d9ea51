"""Which drafts stand."""

from itertools import compress

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from zsl_runtime.core.origin import Origin
from zsl_runtime.encoders.drafts import DraftBudget, is_sure
from zsl_runtime.encoders.part import Part
from zsl_runtime.heads.head import Head, Margin, Scores
from zsl_runtime.labels.label import parse_labels
from zsl_runtime.pipeline.decide import CLOSE_CALL, Decider, Policy


def decider(count, policy, novelty=None):
    """A vector is its logits, and then its fit."""

    def score(pictures):
        vectors = pictures.vectors
        return Scores(vectors[:, :-1], {Margin.MATCH: np.repeat(vectors[:, -1:], count, axis=1)}, novelty)

    labels = parse_labels([f"thing {name}" for name in "abcd"[:count]])
    return Decider(Head(labels, np.arange(count) == 0, score), policy)


def image(*values):
    return Part(Origin(None), np.array(values, np.float32))


@given(
    st.integers(0, 2**32),
    st.integers(1, 4),
    st.builds(Policy, st.just(1), st.floats(0, 1), st.booleans(), st.sampled_from([0, 0.3, 0.8])),
)
def test_a_sure_answer_survives_any_error_within_the_margin(seed, count, policy):
    random, one = np.random.default_rng(seed), decider(count, policy)
    drafts = [image(*row) for row in random.normal(0, 3, (30, count + 1))]
    # Two logits that are each off by half the margin may differ by all of it.
    bounds = 0.99 * CLOSE_CALL * np.array([0.5] * count + [1])
    for draft in compress(drafts, one.are_sure(drafts)):
        exact = [image(*draft.vector + bounds * signs) for signs in random.choice([-1, 1], (8, count + 1))]
        assert len({(row.label, row.reason) for row in one.rows([draft, *exact])}) == 1


def test_only_what_decides_the_answer_counts():
    open_set, closed_set = decider(2, Policy()), decider(2, Policy(closed_set=True))
    assert is_sure(open_set, image(5, 0, 4)) and not is_sure(open_set, image(5, 0, 0.5))
    assert is_sure(closed_set, image(5, 0, 0.5))
    assert is_sure(open_set, image(5, 4.9, -4)) and not is_sure(closed_set, image(5, 4.9, -4))


def test_a_gate_in_doubt_is_a_close_call_however_hard_it_routes():
    assert is_sure(decider(2, Policy(), np.array([-3.0])), image(50, 0, 4))
    assert not is_sure(decider(2, Policy(), np.array([-0.2])), image(50, 0, 4))


def test_so_is_a_leader_that_none_examples_nearly_rule_out():
    def score(pictures):
        return Scores(
            np.array([[5.0, 0]]), {Margin.UNLIKE_NONE: pictures.vectors, Margin.MATCH: np.array([[8.0, 4]])}
        )

    one = Decider(Head(parse_labels(["car", "person"]), np.zeros(2, bool), score), Policy())
    clear, barely, out = (image(limit, np.inf) for limit in (2, 0.2, -0.2))
    assert [next(one.rows([draft])).label for draft in (clear, barely, out)] == ["car", "car", "person"]
    assert [is_sure(one, draft) for draft in (clear, barely, out)] == [True, False, False]


@given(st.integers(0, 2**32), st.floats(0, 1), st.sampled_from([1, 16, 64]))
def test_drafts_cost_little_where_they_do_not_pay_and_go_on_where_they_do(seed, close_share, batch):
    random, budget, images, cost, drafted = np.random.default_rng(seed), DraftBudget(), 6400, 0, 0
    second_run = 0.72 if batch == 1 else 1  # a CPU resumes from the stem
    for _ in range(images // batch):
        if budget.allows(batch):
            budget.record(sure := random.random(batch) >= close_share, shares_a_stem=batch == 1)
            cost, drafted = cost + 0.62 * batch + second_run * np.sum(~sure), drafted + batch
        else:
            cost += batch
    assert cost < 1.02 * images
    assert close_share > 0.1 or drafted == images
