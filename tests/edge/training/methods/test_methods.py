from dataclasses import replace
from itertools import product

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy.linalg import solve_sylvester

from linear_tasks import linear_task, split_task
from zsl_edge.training.core.tensors import unit
from zsl_edge.training.methods import method_named
from zsl_edge.training.methods.devise import hinge_rank_loss
from zsl_edge.training.methods.ldf import triplet_loss
from zsl_edge.training.methods.sae import sylvester_solver
from zsl_edge.training.methods.tcn import class_similarity
from zsl_edge.training.options import METHODS


@given(
    seed=st.integers(0, 1000),
    weight=st.floats(0.01, 1000),
    size=st.integers(1, 9),
    classes=st.integers(2, 12),
)
def test_sae_agrees_with_scipy(seed, weight, size, classes):
    random = np.random.default_rng(seed)
    x, s = (
        random.standard_normal((60, 14)),
        random.standard_normal((classes, size))[random.integers(classes, size=60)],
    )
    expected = solve_sylvester(s.T @ s, weight * x.T @ x, (1 + weight) * s.T @ x)
    np.testing.assert_allclose(
        sylvester_solver(torch.tensor(x), torch.tensor(s))(weight), expected, atol=1e-8
    )


def test_the_hinge_rank_loss_by_hand():
    scores = torch.tensor([[1.0, 0.95, 1.2, 0.0], [0.0, 2.0, 0.0, 0.0]])
    # The first image has violations of 0.05 and 0.3, and the second none.
    assert hinge_rank_loss(scores, torch.tensor([0, 1]), 0.1) == pytest.approx(0.175 / 2)


@pytest.mark.parametrize("kind", ["names", "attributes", "word_vectors"])
@pytest.mark.parametrize("name", METHODS)
def test_each_method_transfers_to_classes_that_it_never_saw(name, kind):
    seen, unseen = split_task(kind)
    method = method_named(name)
    with torch.no_grad():
        model = method.fit(seen, method.defaults(seen.shape))
        scores = model.scores(unseen.features, seen.descriptions, unseen.descriptions)
    assert (scores[:, len(seen.descriptions) :].argmax(dim=1) == unseen.targets).float().mean() >= 0.8


def test_tcn_rebuilds_seen_classes_from_unseen_ones():
    random = np.random.default_rng(0)
    unseen = np.abs(random.standard_normal((4, 9)))
    seen = np.vstack([np.abs(random.standard_normal((5, 9))), np.zeros(9)])
    weights = np.linalg.solve(unseen @ unseen.T + np.eye(4), unseen @ seen.T).T
    assert (weights < 0).any()
    weights[weights < 1e-3] = 0
    found = class_similarity(torch.tensor(seen), torch.tensor(unseen))
    np.testing.assert_allclose(found[:5], weights[:5] / weights[:5].sum(axis=1, keepdims=True), atol=1e-6)
    assert not found[5].any()


def test_tcn_learns_from_the_unseen_descriptions():
    seen, unseen = split_task("attributes")
    method = method_named("tcn")
    with torch.no_grad():
        scores = [
            method.fit(task, {"rounds": 2}).scores(unseen.features, seen.descriptions, unseen.descriptions)
            for task in (seen, seen, replace(seen, unseen=1 - seen.unseen))
        ]
    assert scores[0].equal(scores[1])
    assert not scores[0].equal(scores[2])


def test_the_triplet_loss_by_hand():
    latent = torch.tensor([[0.0], [1.0], [1.5], [4.0]])
    # Anchor by anchor: 1 + 1 - 2.25, 1 + 1 - 0.25, 1 + 6.25 - 0.25 and 1 + 6.25 - 9. Two are positive.
    assert triplet_loss(latent, torch.tensor([0, 0, 1, 1])) == pytest.approx((1.75 + 7) / 4)
    assert triplet_loss(latent, torch.zeros(4)) == 0


def test_ldf_mixes_unseen_prototypes_by_ridge():
    seen, unseen = split_task("attributes")
    method = method_named("ldf")
    with torch.no_grad():
        model = method.fit(seen, method.defaults(seen.shape) | {"rounds": 1})
    known, new = model.defined(seen.descriptions), model.defined(unseen.descriptions)
    mix = torch.linalg.solve(known @ known.T + torch.eye(len(known)), known @ new.T).T
    latent = model.embed_classes(unseen.descriptions)[:, new.shape[1] : -1]
    torch.testing.assert_close(latent, unit(mix @ model.prototypes), atol=1e-4, rtol=0)


def test_devise_on_names_starts_at_the_identity():
    task, method = linear_task(5, 4, "names", 32), method_named("devise")
    scores = method.fit(task, method.defaults(task.shape) | {"steps": 0}).scores(
        task.features, task.descriptions, task.descriptions[:0]
    )
    torch.testing.assert_close(unit(scores), unit(task.features @ task.descriptions.T))


@pytest.mark.parametrize("name", METHODS)
@torch.no_grad()
def test_a_model_that_builds_on_earlier_candidates_equals_one_fitted_alone(name):
    task, method = replace(linear_task(5, 4), unseen=linear_task(7, 1).descriptions[5:]), method_named(name)
    grid = {setting: values[:2] for setting, values in method.grid(task.shape).items()}
    candidates = [dict(zip(grid, values, strict=True)) for values in product(*grid.values())]

    def scores(model):
        return model.scores(task.features, task.descriptions, task.unseen)

    in_turn = [scores(model) for model in method.fit_each(task, candidates)]
    torch.testing.assert_close(in_turn, [scores(method.fit(task, settings)) for settings in candidates])
