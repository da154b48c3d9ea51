"""DeViSE (Frome et al. 2013): a linear map from images to class descriptions, learned with a hinge rank loss.

With names from the image encoder's text tower, the map is the identity plus a learned correction, so
that training starts from the pretrained model instead of from nothing.
"""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn

from zsl_edge.training.core.descent import take_step
from zsl_edge.training.core.preprocessing import Standardiser
from zsl_edge.training.core.task import Shape, Task
from zsl_edge.training.core.tensors import unit, whitening, with_bias
from zsl_edge.training.methods import Grid, Model, Settings
from zsl_runtime.bundle.manifest import NAMES

_BATCH_SIZE = 128
_LEARNING_RATE = 0.1
_SHRINKAGE = 0.5
_NAMELESS_PENALTY_SHARE = 0.3
# Cosines between images and texts span about a tenth of the range that the margin is meant for.
_IDENTITY_GAIN = 10


class Method(Model):
    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.from_identity = list(shape.inputs) == [NAMES]
        self.standardise = Standardiser(shape)
        self.centre: Tensor = nn.Buffer(torch.zeros(shape.features))
        self.projection: Tensor = nn.Buffer(torch.zeros(shape.features, shape.description))
        if self.from_identity:
            self.seen_names: Tensor = nn.Buffer(torch.zeros(shape.seen, shape.features + 1))

    @classmethod
    def defaults(cls, shape: Shape) -> Settings:
        return {"margin": 0.4, "steps": 80}

    @classmethod
    def grid(cls, shape: Shape) -> Grid:
        return {"margin": (0.2, 0.4), "steps": (10, 20, 40, 80, 160, 320, 480)}

    @classmethod
    def fit_each(cls, task: Task, candidates: Iterable[Settings]) -> Iterator[Model]:
        """Gradient descent with momentum, on whitened features."""
        model = cls(task.shape, {}).to(task.features.device)
        model.standardise.fit(task.descriptions)
        if model.from_identity:  # from logits back to cosines
            names = task.seen_names()
            model.seen_names = (
                with_bias(names[:, :-1], _IDENTITY_GAIN * (names[:, -1:] - task.name_bias)) / task.name_scale
            )
        model.centre = task.features.mean(dim=0)
        centred = task.features - model.centre
        whiten = whitening(centred, _SHRINKAGE) / task.shape.features**0.5
        white, classes = centred @ whiten, unit(model.standardise(task.descriptions))
        # Steps stay in the span of the seen descriptions, so they are taken in a basis of it.
        basis = torch.linalg.svd(classes, full_matrices=False).Vh
        classes = classes @ basis.T
        start = model.scores(task.features, task.descriptions, task.descriptions[:0])

        def loss(batch: Tensor) -> Tensor:
            scores = start[batch] + white[batch] @ weights @ classes.T
            return hinge_rank_loss(scores, task.targets[batch], settings["margin"])

        for settings in candidates:
            if settings["margin"] != model.settings.get("margin"):
                weights = nn.Parameter(white.new_zeros(white.shape[1], len(basis)))
                optimiser = torch.optim.SGD([weights], _LEARNING_RATE * len(classes) ** 0.5, momentum=0.9)
                random, done = torch.Generator().manual_seed(task.seed), 0
            for _ in range(done, settings["steps"]):
                batch = torch.randint(len(white), (_BATCH_SIZE,), generator=random)
                take_step(optimiser, loss, batch.to(white.device))
            done = settings["steps"]
            model.settings, model.projection = settings, whiten @ weights.detach() @ basis
            yield model

    def default_penalty(self, task: Task) -> float:
        """Classes with uninformative names owe their whole lead to training, and unseen labels get none."""
        nameless = 1 - float(task.described.float().mean())
        return super().default_penalty(task) + _NAMELESS_PENALTY_SHARE * nameless * self.usual_lead(task)

    def embed_images(self, features: Tensor) -> Tensor:
        learned = (features - self.centre) @ self.projection
        return torch.cat([learned, _IDENTITY_GAIN * features], dim=1) if self.from_identity else learned

    def embed_classes(self, descriptions: Tensor) -> Tensor:
        standard = unit(self.standardise(descriptions))
        return with_bias(torch.cat([standard, descriptions], dim=1) if self.from_identity else standard)

    def embed_seen(self, descriptions: Tensor) -> Tensor:
        if not self.from_identity:
            return self.embed_classes(descriptions)
        return torch.cat([unit(self.standardise(descriptions)), self.seen_names], dim=1)


def hinge_rank_loss(scores: Tensor, targets: Tensor, margin: float) -> Tensor:
    """The mean over images of the hinge on a random violating class, in expectation.

    The paper stops at the first violation that it meets. Their average is the same without the noise.
    """
    hinges = (margin - scores.gather(1, targets[:, None]) + scores).relu().scatter(1, targets[:, None], 0)
    return (hinges.sum(dim=1) / (hinges > 0).sum(dim=1).clamp(min=1)).mean()
