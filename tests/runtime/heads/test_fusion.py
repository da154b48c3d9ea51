import re
from functools import partial
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from clusters import World
from zsl_runtime.core.arrays import sigmoid, softmax, unit_length
from zsl_runtime.encoders.features import Features
from zsl_runtime.heads.examples.class_means import ClassMeans
from zsl_runtime.heads.examples.fit import ExampleFit
from zsl_runtime.heads.examples.fusion import Fusion
from zsl_runtime.heads.examples.mislabelled import point_out_mislabelled
from zsl_runtime.labels.label import Label


def scored(fusion, vector, names):
    """One image's logits, and its best fit."""
    logits, odds = fusion.score(vector[None], names[None])
    return logits[0], sigmoid(names[odds.shape[1] :].max(initial=odds.max()))


def predicted(world, counts, vectors, nameless=False, spoil=None):
    examples, targets = world.draw(counts)
    if spoil:
        spoil(examples)
    blank = np.where(nameless & (np.broadcast_to(counts, world.classes) > 0), -np.inf, 0)
    fusion = Fusion(examples, targets, world.margins(examples) + blank)
    logits, fits = zip(*map(partial(scored, fusion), vectors, world.margins(vectors) + blank), strict=True)
    return np.argmax(logits, axis=1), np.array(fits), fusion


def doubts(fusion, vectors, targets, notes):
    labels = [Label(f"class {index}") for index in range(targets.max() + 1)]
    examples = Features(labels, vectors, targets, [f"{row}.jpg" for row in range(len(targets))])
    point_out_mislabelled(fusion.held_out_logits, examples, labels)
    return re.findall(r'Check (\d+).jpg.* looks like "class (\d)"', notes.text)


def test_leaving_one_out_nearly_equals_fitting_again():
    vectors, targets = World(classes=8).draw([9, 5, 4, 7, 4, 4, 6, 5])
    held_out = ClassMeans(vectors, targets).held_out
    for row in range(len(targets)):
        again = ClassMeans(np.delete(vectors, row, 0), np.delete(targets, row)).likeness(vectors[[row]])
        assert held_out.cosine[row] == pytest.approx(again.cosine[0], abs=1e-5)
        assert held_out.contrast[row] == pytest.approx(
            again.contrast[0], abs=0.06
        )  # the centre moves a little


@given(st.lists(st.integers(1, 4), min_size=1, max_size=4), st.integers(0, 3), st.booleans(), st.booleans())
def test_any_counts_give_finite_scores_even_for_identical_examples(counts, bare, nameless, identical):
    world = World(classes=len(counts) + bare)
    examples, targets = world.draw(counts + [0] * bare)
    if identical:
        examples[:] = examples[0]
    blank = np.r_[np.full(len(counts), -np.inf if nameless else 0), np.zeros(bare)]
    fusion = Fusion(examples, targets, world.margins(examples) + blank)
    for vector in (examples[0], world.draw(1)[0][-1]):
        logits, fit = scored(fusion, vector, world.margins(vector[None])[0] + blank)
        assert np.isfinite(logits).all() and len(logits) == world.classes and 0 <= fit <= 1


@pytest.mark.parametrize(("counts", "gain"), [(1, 0.03), (4, 0.25), ([16, 1, 4, 2, 8, 1, 3, 16], 0.15)])
def test_examples_lift_poor_names(counts, gain):
    world = World(name_noise=3)
    vectors, truth = world.draw(40)
    by_names = np.mean(world.margins(vectors).argmax(axis=1) == truth)
    assert np.mean(predicted(world, counts, vectors)[0] == truth) > by_names + gain


@pytest.mark.parametrize("shots", [1, 3])
def test_wrong_examples_do_not_ruin_good_names(shots):
    world = World()
    vectors, truth = world.draw(40)

    def swap(examples):
        examples[[0, -1]] = examples[[-1, 0]]

    by_names = np.mean(world.margins(vectors).argmax(axis=1) == truth)
    assert by_names > 0.9
    assert np.mean(predicted(world, shots, vectors, spoil=swap)[0] == truth) > by_names - 0.05


def test_the_mislabelled_example_is_pointed_out_with_its_true_class(notes):
    world = World()
    vectors, targets = world.draw(6)
    vectors[2] = world.draw([0, 0, 0, 1, 0, 0, 0, 0])[0][0]
    found = doubts(Fusion(vectors, targets, world.margins(vectors)), vectors, targets, notes)
    assert found[0] == ("2", "3") and len(found) <= 2


@pytest.mark.parametrize("nameless", [False, True])
@pytest.mark.parametrize("shots", [1, 4, 16])
def test_neither_side_is_starved(shots, nameless):
    world = World(name_noise=0.5)
    vectors, truth = world.draw(40)
    right = predicted(world, [shots] * 4 + [0] * 4, vectors, nameless)[0] == truth
    by_names = world.margins(vectors).argmax(axis=1) == truth
    assert right[truth >= 4].mean() > by_names[truth >= 4].mean() - (0.2 if nameless else 0.1)
    assert right[truth < 4].mean() > (0.3 if nameless else by_names[truth < 4].mean() - 0.1)


def test_fit_keeps_members_and_rejects_look_alikes_that_have_no_names():
    world = World()
    vectors, truth = world.draw(100)
    examples, targets = world.draw([16] * 4 + [0] * 4)
    fusion = Fusion(examples, targets, np.full((len(targets), 4), -np.inf))
    fits = np.array([scored(fusion, vector, np.full(4, -np.inf))[1] for vector in vectors])
    assert np.mean(fits[truth < 4] >= 0.5) > 0.93 and np.mean(fits[truth >= 4] < 0.5) > 0.3
    assert scored(fusion, World(seed=1).draw(1)[0][0], np.full(4, -np.inf))[1] < 0.01


def test_a_class_with_few_examples_does_not_swallow_one_with_many():
    world = World(classes=2)
    vectors, truth = world.draw(100)
    right = predicted(world, [2, 16], vectors, nameless=True)[0] == truth
    assert min(right[truth == 0].mean(), right[truth == 1].mean()) > 0.7


def test_classes_that_differ_only_slightly_are_told_apart_with_confidence():
    world = World(classes=4)
    (examples, targets), (vectors, truth) = world.draw(4), world.draw(30)
    examples, vectors = (unit_length(some + 6 * examples.mean(axis=0)) for some in (examples, vectors))
    logits, _ = Fusion(examples, targets, np.full((16, 4), -np.inf)).score(
        vectors, np.full((120, 4), -np.inf)
    )
    assert np.mean(softmax(logits)[np.arange(120), truth] > 0.5) > 0.8


def test_a_lone_example_is_doubted_by_its_name(notes):
    vectors, targets = World().draw(1)
    names = np.full((8, 8), -2.0) + 8 * np.eye(8)[[3, 1, 2, 3, 4, 5, 6, 7]]
    assert doubts(Fusion(vectors, targets, names), vectors, targets, notes) == [("0", "3")]


def test_an_example_that_its_name_does_not_suit_opens_no_class_to_unrelated_pictures():
    targets, margins = np.repeat([0, 1], 3), np.zeros((6, 2))
    margins[0, 0] = -15
    held_out = SimpleNamespace(cosine=np.linspace(0.84, 0.9, 12).reshape(6, 2), contrast=np.full((6, 2), 0.3))
    names = SimpleNamespace(is_described=np.array([True, False]), quality=1)
    pictures = SimpleNamespace(cosine=np.array([[0.5, 0.85], [0.5, 0.5]]), contrast=np.zeros((2, 2)))
    fits = ExampleFit(held_out, margins, targets, names, False).log_odds(pictures, np.zeros((2, 2))) >= 0
    assert fits.tolist() == [[False, True], [False, False]]
