"""The Gaussian gate (Socher et al. 2013): an image is novel where no seen class's Gaussian is dense."""

from dataclasses import replace

import torch
from torch import Tensor

from zsl_edge.training.core.task import Model, Task, to_array
from zsl_edge.training.gate import Gate, GateSpace
from zsl_runtime.bundle.manifest import GAUSSIAN, HEAD

# A class's own variance counts as much as the common one once it has this many images.
_PRIOR_IMAGES = 30


class Method(Gate):
    """Measures in the method's own space if it offers one, as cross-modal transfer does."""

    detector, can_read_head = GAUSSIAN, True

    def __init__(self, model: Model) -> None:
        super().__init__(model)
        self.columns = 0
        if model.shape.gate_reads == HEAD:  # as many as a class vector has before its variance
            self.columns = (
                model.embed_classes(next(model.buffers()).new_ones(1, model.shape.description)).shape[1] - 1
            )
        self.space = None if self.columns else GateSpace(model.shape)

    def forward(self, vectors: Tensor) -> Tensor:
        placed: Tensor = self.space(vectors) if self.space else vectors[:, : self.columns]
        return placed

    def fit(self, task: Task, model: Model) -> None:
        if self.space:
            self.space.fit(task)
        points = self.vectors(task.features, model)
        means = replace(task, features=points).class_means()
        if self.columns:  # around the word vectors, as in the paper
            means = model.embed_classes(task.descriptions)[:, : self.columns]
        squared = (points - means[task.targets]).square().mean(dim=1)
        totals = torch.bincount(task.targets, squared)
        variances = (totals + _PRIOR_IMAGES * squared.mean()) / (torch.bincount(task.targets) + _PRIOR_IMAGES)
        self.arrays = {"means": to_array(means), "variances": to_array(variances.clamp(min=1e-6))}
