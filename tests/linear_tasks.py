"""Zero-shot tasks with no images: features are a noisy linear function of their class's description."""

from dataclasses import replace

import torch

from zsl_edge.training.core.task import Task
from zsl_edge.training.core.tensors import unit


def linear_task(classes, images_a_class, kind="attributes", size=6):
    random = torch.Generator().manual_seed(0)
    descriptions = torch.rand(classes, size, generator=random)
    mixing = torch.randn(size, 32, generator=random)
    if kind == "names":  # which lie in the features' own space, if only roughly
        descriptions = unit(descriptions @ mixing + 0.1 * torch.randn(classes, 32, generator=random))
        mixing = 4 * torch.eye(32)
    targets = torch.arange(classes).repeat(images_a_class)
    features = unit(descriptions[targets] @ mixing + 0.1 * torch.randn(len(targets), 32, generator=random))
    inputs, informative = {kind: descriptions.shape[1]}, torch.ones(classes, dtype=torch.bool)
    return Task(features, targets, descriptions, inputs, informative, 100, -10, 0, unseen=descriptions[:0])


def split_task(kind):
    """Forty seen classes, and six unseen."""
    whole = linear_task(46, 10, kind)
    of_seen = whole.targets < 40
    unseen = whole.subset(~of_seen)
    return replace(whole.subset(of_seen), unseen=unseen.descriptions), unseen
