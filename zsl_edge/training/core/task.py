"""What a zero-shot method or a gate learns from, as tensors."""

from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from zsl_edge.training.core.tensors import unit, whitening, with_bias
from zsl_runtime.bundle.manifest import NAMES

# A class's mean in place of its name has this logit on its images, and loses this much a unit of cosine.
_MEAN_LOGIT, _MEAN_SLOPE = -3.0, 40.0
_USUAL_DISTANCE = 0.2  # between two images of a class, for when no class has two


@dataclass(frozen=True)
class Shape:
    features: int
    inputs: dict[str, int]  # the parts of a description, in order, and their sizes
    seen: int
    scales: int = 1  # with a zoom net, features hold the whole image's and then the zoomed one's
    gate_reads: str | None = None  # if there is a gate

    @property
    def description(self) -> int:
        return sum(self.inputs.values())

    def tables_only(self) -> "Shape":
        """Without the names, which come first, unless they are all that there is."""
        tables = {kind: size for kind, size in self.inputs.items() if kind != NAMES}
        return replace(self, inputs=tables or self.inputs)

    def columns(self, kind: str) -> slice:
        kinds = list(self.inputs)
        start = sum(self.inputs[earlier] for earlier in kinds[: kinds.index(kind)])
        return slice(start, start + self.inputs[kind])


@dataclass(frozen=True)
class Task:
    """Images of the seen classes, and those classes' descriptions."""

    features: Tensor  # (images, size), unit length
    targets: Tensor
    descriptions: Tensor  # (classes, size)
    inputs: dict[str, int]
    informative: Tensor  # for each class, whether its name describes its images; `sku_0412` does not
    name_scale: float  # the encoder's logit for a name is name_scale x cosine + name_bias
    name_bias: float
    seed: int
    unseen: Tensor | None = None  # descriptions of the unseen classes that are known in advance
    scales: int = 1
    gate_reads: str | None = None  # if there is a gate

    @property
    def shape(self) -> Shape:
        return Shape(
            self.features.shape[1], self.inputs, len(self.descriptions), self.scales, self.gate_reads
        )

    @property
    def described(self) -> Tensor:
        """The classes that could be recognised without their images."""
        return self.informative if list(self.inputs) == [NAMES] else torch.ones_like(self.informative)

    @property
    def names_tell(self) -> bool:
        return bool(self.informative.float().mean() >= 0.5)

    def tables_only(self) -> "Task":
        shape = self.shape.tables_only()
        return replace(self, descriptions=self.descriptions[:, -shape.description :], inputs=shape.inputs)

    def class_means(self, rows: Tensor | None = None) -> Tensor:
        """Of one row for each image, by default its features."""
        members = nn.functional.one_hot(self.targets, len(self.descriptions)).T.to(self.features)
        return members @ (self.features if rows is None else rows) / members.sum(dim=1, keepdim=True)

    def class_whitening(self, shrinkage: float) -> Tensor:
        """Of the spread within classes. Their means join in, so that one image a class has a spread too."""
        means = self.class_means()
        return whitening(
            torch.cat([self.features - means[self.targets], means - means.mean(dim=0)]), shrinkage
        )

    def distances_to_others(self) -> tuple[Tensor, Tensor]:
        """Each image's cosine distance to the mean of the rest of its class, and that class.

        Images that are alone in their class are left out.
        """
        sizes = torch.bincount(self.targets)
        has_company = sizes[self.targets] > 1
        features, targets = self.features[has_company], self.targets[has_company]
        others = (self.class_means() * sizes[:, None])[targets] - features
        return 1 - (features * unit(others)).sum(dim=1), targets

    def seen_names(self) -> Tensor:
        """Vectors, with the bias last, that give each seen class's name logit.

        An uninformative name is replaced by the class mean, scaled to behave like a name.
        """
        names = self.name_scale * self.descriptions[:, self.shape.columns(NAMES)]
        distances = self.distances_to_others()[0]
        usual_cosine = 1 - (float(distances.mean()) if len(distances) else _USUAL_DISTANCE)
        means = _MEAN_SLOPE * unit(self.class_means())
        return torch.where(
            self.informative[:, None],
            with_bias(names, self.name_bias),
            with_bias(means, _MEAN_LOGIT - _MEAN_SLOPE * usual_cosine),
        )

    def subset(self, images: Tensor) -> "Task":
        """Only the images of this mask, and the classes that have any of them."""
        classes = torch.bincount(self.targets[images], minlength=len(self.descriptions)) > 0
        return replace(
            self,
            features=self.features[images],
            targets=(classes.cumsum(0) - 1)[self.targets[images]],
            descriptions=self.descriptions[classes],
            informative=self.informative[classes],
        )
