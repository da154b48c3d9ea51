import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusters import World, decided
from zsl_runtime.core.arrays import unit_length
from zsl_runtime.heads.adaptation import adapt
from zsl_runtime.heads.examples import none
from zsl_runtime.heads.examples.none import with_none_examples
from zsl_runtime.heads.head import Head, Margin, Scores
from zsl_runtime.labels.label import Label
from zsl_runtime.pipeline.decide import Decider, Policy


def lenient_head(world, listed=4):
    """It knows the first classes, and gives a label to most others too."""

    def score(pictures):
        margins = world.margins(pictures.vectors[:, None])[:, 0, :listed]
        return Scores(margins, {Margin.MATCH: margins + 1})

    return Head([Label(f"class {index}") for index in range(listed)], np.zeros(listed, bool), score)


def test_look_alikes_are_rejected_and_members_kept():
    world = World(classes=6)
    head, (vectors, truth) = lenient_head(world), world.draw(100)
    fits = with_none_examples(head, world.draw([0, 0, 0, 0, 8, 8])[0]).score(vectors).fit
    assert np.mean(head.score(vectors).fit[truth >= 4] < 0.5) < 0.2
    assert np.mean(fits[truth >= 4] < 0.5) > 0.3 and np.mean(fits[truth < 4] >= 0.5) > 0.9


@given(st.integers(1, 12), st.integers(0, 100))
def test_no_fit_rises_and_each_example_is_itself_unknown(count, seed):
    world = World(classes=4, seed=seed)
    head, vectors = lenient_head(world), world.random.permutation(world.draw(6)[0])
    scores = with_none_examples(head, vectors[:count]).score(vectors)
    assert (scores.fit_log_odds <= head.score(vectors).fit_log_odds).all()
    assert (scores.fit[:count] < 0.5).all() and np.isfinite(scores.logits).all()


def test_a_labelled_example_keeps_its_fit_beside_one_that_is_much_like_it():
    world = World(classes=4)
    head, labelled = lenient_head(world), world.draw(2)[0]
    alike = unit_length(labelled + 0.1 * world.draw(2)[0])
    assert (with_none_examples(head, alike).score(labelled).fit < 0.5).all()
    fits = with_none_examples(head, alike, labelled).score(labelled).fit
    assert fits == pytest.approx(head.score(labelled).fit, abs=1e-3)


def test_only_a_near_copy_of_one_is_called_empty():
    """The first number is the scene, the second the thing, and the third the light."""

    def score(pictures):
        return Scores(pictures.vectors[:, 1:2], {Margin.MATCH: 10 * pictures.vectors[:, 1:2] + 1})

    head = with_none_examples(Head([Label("fox")], np.zeros(1, bool), score), np.float32([[1, 0, 0]]))
    frames = unit_length(np.float32([[1, 0.3, 0], [1, 0.05, 0.1], [1, 0.05, 0.35], [0, 0.05, 1]]))
    assert [row.reason for row in decided(Decider(head, Policy()), frames)] == [None, "empty", "other", None]


def test_neither_the_batch_nor_adapting_changes_a_fit():
    world = World(classes=6)
    head, vectors = with_none_examples(lenient_head(world), world.draw([0] * 5 + [9])[0]), world.draw(20)[0]
    fits = head.score(vectors).fit
    assert fits.tolist() == [head.score(vector[None]).fit[0] for vector in vectors]
    assert fits.tolist() == adapt(head, vectors, 0.5).score(vectors).fit.tolist()


def test_very_many_examples_are_sampled_evenly(monkeypatch):
    monkeypatch.setattr(none, "MOST_NONE_EXAMPLES", 20)
    world = World(classes=6)
    head = with_none_examples(lenient_head(world), world.draw([0, 0, 0, 0, 200, 200])[0])
    for counts in ([0, 0, 0, 0, 50, 0], [0, 0, 0, 0, 0, 50]):
        assert np.mean(head.score(world.draw(counts)[0]).fit < 0.5) > 0.2
