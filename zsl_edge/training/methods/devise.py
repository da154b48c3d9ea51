"""DeViSE (Frome et al. 2013): a linear map from images to class descriptions, learned with a hinge rank loss.

With names from the image encoder's own text tower, the map is the identity plus a learned correction, so
that training starts from the pretrained model instead of from nothing.
"""

from collections.abc import Iterator

import torch
from torch import Tensor, nn

from zsl_edge.training.core.task import Model, Settings, Shape, Standardiser, Task, unit, whitening, with_bias
from zsl_runtime.bundle.manifest import NAMES

_BATCH_SIZE = 128
_STOPPING_POINTS = (10, 20, 40, 80, 160, 320, 480)  # in steps
_MARGINS = (0.2, 0.4)
_LEARNING_RATE = 0.1
_SHRINKAGE = 0.5
_NAMELESS_PENALTY_SHARE = 0.3
# Cosines between images and texts span about a tenth of the range that the margin is meant for.
_IDENTITY_GAIN = 10


class Method(Model):
    centre: Tensor
    projection: Tensor
    seen_names: Tensor

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.from_identity = list(shape.inputs) == [NAMES]
        self.standardise = Standardiser(shape)
        self.register_buffer("centre", torch.zeros(shape.features))
        self.register_buffer("projection", torch.zeros(shape.features, shape.description))
        if self.from_identity:
            self.register_buffer("seen_names", torch.zeros(shape.seen, shape.features + 1))

    @classmethod
    def defaults(cls, shape: Shape) -> Settings:
        return {"margin": 0.4, "steps": 80}

    @classmethod
    def fit(cls, task: Task, settings: Settings) -> Model:
        return next(cls._descend(task, [settings["margin"]], (settings["steps"],)))

    @classmethod
    def candidates(cls, task: Task) -> Iterator[Model]:
        return cls._descend(task, list(_MARGINS), _STOPPING_POINTS)

    @classmethod
    def _descend(cls, task: Task, margins: list[float], stops: tuple[int, ...]) -> Iterator[Model]:
        """Gradient descent with momentum, on whitened features."""
        model = cls(task.shape, cls.defaults(task.shape)).to(task.features.device)
        model.standardise.fit(task.descriptions, task.shape)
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
        for margin in margins:
            weights = nn.Parameter(white.new_zeros(white.shape[1], len(basis)))
            optimiser = torch.optim.SGD([weights], _LEARNING_RATE * len(classes) ** 0.5, momentum=0.9)
            random = torch.Generator().manual_seed(task.seed)
            for step in range(max(stops) + 1):
                if step in stops:
                    model.settings, model.projection = (
                        {"margin": margin, "steps": step},
                        whiten @ weights.detach() @ basis,
                    )
                    yield model
                batch = torch.randint(len(white), (_BATCH_SIZE,), generator=random).to(white.device)
                with torch.enable_grad():
                    loss = hinge_rank_loss(
                        start[batch] + white[batch] @ weights @ classes.T, task.targets[batch], margin
                    )
                    (weights.grad,) = torch.autograd.grad(loss, weights)
                optimiser.step()

    def default_penalty(self, task: Task) -> float:
        """Classes whose names tell nothing owe their whole lead to training, and unseen labels get none."""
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
