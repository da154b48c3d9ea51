"""Cross-modal transfer (Socher et al. 2013): a tanh network projects images among the class descriptions.

Unseen labels are isometric Gaussians around their descriptions. Seen labels have a softmax classifier, and a
gate chooses between the two. With no gate, seen labels are Gaussians too.
"""

import math

import torch
from torch import Tensor, nn

from zsl_edge.training.core.descent import Loss
from zsl_edge.training.core.preprocessing import Compressor
from zsl_edge.training.core.task import Shape, Task
from zsl_edge.training.core.tensors import unit, with_bias
from zsl_edge.training.methods import DescentModel, Settings
from zsl_runtime.bundle.manifest import GAUSSIAN, MATCH

_INPUTS, _HIDDEN = 256, 200
# With this variance a Gaussian peaks at 1 in any dimension, so that a penalty carries over from validation.
_VARIANCE = 1 / math.tau
_RADIUS = 1.6  # of the word vectors. It makes the Gaussians about as decisive as the softmax.
_RIDGE, _STRETCH = 0.5, 0.7
_INPUT_GAIN = 0.15  # keeps tanh near its linear part, which transfers best


class Method(DescentModel):
    default_gate, offers_gate_space = "gaussian", True
    unseen_scorer = GAUSSIAN
    batch_size, learning_rate, weight_decay = 128, 1e-3, 1.0

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.seen_scorer = MATCH if shape.gate_reads else GAUSSIAN
        # No image is ever projected outside the span of the seen descriptions, so only that part counts.
        self.semantic_size = size = min(shape.description, shape.seen - 1)
        self.span: Tensor = nn.Buffer(torch.zeros(shape.description, size))
        self.compress = Compressor(shape.features, _INPUTS)
        self.project = nn.Sequential(
            nn.Linear(self.compress.size, _HIDDEN), nn.Tanh(), nn.Linear(_HIDDEN, size)
        )
        # From zero, or the axes on which classes barely differ would stay noisy.
        for parameter in self.project[-1].parameters():
            nn.init.zeros_(parameter)
        self.softmax_weights = nn.Parameter(torch.zeros(shape.seen, self.compress.size))

    def prepare(self, task: Task) -> Loss:
        inputs = self.compress.fit_transform(task)
        self._fit_span(self.standardise(task.descriptions), self.compress(task.class_means()))
        words = self._words(task.descriptions)

        def loss(batch: Tensor) -> Tensor:
            images, targets = inputs[batch], task.targets[batch]
            gaps: Tensor = self.project(_INPUT_GAIN * images) - words[targets]
            softmax = nn.functional.cross_entropy(images @ self.softmax_weights.T, targets)
            return 0.5 * gaps.square().sum(dim=1).mean() + softmax

        return loss

    def _fit_span(self, descriptions: Tensor, means: Tensor) -> None:
        """Stretches the directions that show in images, since Gaussians that are round weigh all alike."""
        basis = torch.linalg.svd(descriptions, False).Vh[: self.semantic_size].T
        inside = descriptions @ basis
        gram = inside.T @ inside + _RIDGE * torch.eye(len(inside.T), device=inside.device)
        to_images = torch.linalg.solve(gram, inside.T @ means)
        squared_gains, axes = torch.linalg.eigh(to_images @ to_images.T)
        self.span = basis @ axes * squared_gains.clamp(min=0) ** (_STRETCH / 2)

    def _words(self, descriptions: Tensor) -> Tensor:
        return _RADIUS * unit(self.standardise(descriptions) @ self.span)

    def embed_images(self, features: Tensor) -> Tensor:
        inputs = self.compress(features)
        return torch.cat([self.project(_INPUT_GAIN * inputs), inputs], dim=1)

    def embed_classes(self, descriptions: Tensor) -> Tensor:
        return with_bias(self._words(descriptions), _VARIANCE)

    def embed_seen(self, descriptions: Tensor) -> Tensor:
        if self.seen_scorer == GAUSSIAN:
            return self.embed_classes(descriptions)
        return with_bias(nn.functional.pad(self.softmax_weights, (self.semantic_size, 0)))
