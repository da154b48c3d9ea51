import numpy as np
import pytest

from clusters import World
from zsl_runtime.heads import adaptation
from zsl_runtime.heads.adaptation import adapt


def logits_of(head, vectors):
    return head.score(vectors).logits


def gain(world, counts):
    (vectors, truth), head = world.draw(counts), world.head()
    before, after = (
        logits_of(own, vectors).argmax(axis=1) == truth for own in (head, adapt(head, vectors, 0.5))
    )
    return after.mean() - before.mean()


def test_it_helps_where_all_labels_occur():
    assert gain(World(10, name_noise=1.2), 60) > 0.05


@pytest.mark.parametrize("counts", [[100, 100] + [0] * 8, [300] + [0] * 9, [300] + [4] * 9, 3])
def test_it_does_no_harm_where_labels_are_absent_or_rare(counts):
    assert np.mean([gain(World(10, name_noise=1.0, seed=seed), counts) for seed in range(3)]) >= -0.01


@pytest.mark.parametrize(("labels", "counts"), [(2, [200, 0]), (2, [180, 20]), (150, 1), (100, 2)])
def test_it_stands_back_with_two_labels_or_an_image_or_two_a_label(labels, counts):
    assert gain(World(labels, name_noise=1.5), counts) == 0


def test_order_copies_and_unknown_images_change_nothing():
    world = World(name_noise=1.2)
    vectors, strangers = world.draw(20)[0], World(seed=1).draw(30)[0]
    known = {vector.tobytes() for vector in vectors}
    head = world.head(fit=lambda vector: 0.9 if vector.tobytes() in known else 0.1)
    mixed = np.concatenate([strangers, vectors[::-1], vectors[:50], np.full_like(vectors[:1], np.nan)])
    alone, among = adapt(head, vectors, 0.5), adapt(head, mixed, 0.5)
    assert np.array_equal(logits_of(alone, vectors), logits_of(among, vectors))
    assert not np.allclose(logits_of(alone, vectors), logits_of(head, vectors))
    assert among.score(strangers[:1]).fit == pytest.approx([0.1])


def test_images_and_labels_beyond_the_sample_are_still_helped(monkeypatch):
    monkeypatch.setattr(adaptation, "_MOST_IMAGES", 300)
    monkeypatch.setattr(adaptation, "_MOST_LABELS", 11)
    assert gain(World(12, name_noise=1.2), [120] * 10 + [0, 0]) > 0.03
