import torch

from linear_tasks import linear_task
from zsl_edge.training.validation.folds import make_folds, make_small_folds


def test_folds_never_test_what_they_train_on():
    whole = linear_task(13, 7)
    folds = make_folds(whole)
    assert sum((~fold.is_seen).sum() for fold in folds) == 13
    for fold in folds:
        assert torch.cdist(fold.task().features, fold.features).min() > 1e-2
        assert len(fold.task().descriptions) == fold.is_seen.sum()
    assert make_folds(linear_task(5, 7)) == make_folds(linear_task(13, 1)) == []


def test_gate_folds_never_test_what_they_train_on():
    for classes in (2, 3, 9):
        for fold in make_small_folds(linear_task(classes, 3)):
            assert torch.cdist(fold.task().features, fold.features).min() > 1e-2
            assert fold.is_seen.sum() >= 2
