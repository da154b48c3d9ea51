"""Names, tables and seen images in one closed-form model. docs/methods.md has the formulas.

Every class has a prototype in a space where the spread within classes is whitened. A seen class's is the
mean of its images, and an unseen class's is predicted from its description by kernel ridge regression. A
label scores the cosine to its prototype, plus the pretrained model's logit for its name.
"""

from collections.abc import Iterator
from itertools import product

import torch
from torch import Tensor, nn

from zsl_edge.training.core.task import Model, Settings, Shape, Standardiser, Task, unit, whitening, with_bias
from zsl_runtime.bundle.manifest import NAMES

_PROTOTYPE_WEIGHT = 25
_SHRINKAGES = (0.4, 0.8)
_RIDGES = (0.05, 0.5)
_TABLE_WEIGHTS = (1.0, 3.0)
_NAME_WEIGHTS = (0.3, 0.6, 1.0)
_UNSEEN_WEIGHTS = (0.0, 0.5, 0.9)
# A seen class leans on its name less than an unseen one, since it has images.
_SEEN_NAME_SHARE = 0.75
# Without validation, the boundary between seen and unseen lies at this share of the cosine that a new
# image has to its own prototype, less what predicted prototypes make up for.
_BOUNDARY_SHARE, _PREDICTED_SHARE = 0.85, 0.7
_LONE_IMAGE_COSINE = 0.2  # that cosine, where no class has a second image to measure it with
# An unseen label with no name gets the seen names' usual logit on their own images, less this.
_NAMELESS_HANDICAP = 1.0


class _KernelRidge(nn.Module):
    """Descriptions to unit prototypes."""

    anchors: Tensor  # the seen classes' standardised descriptions
    coefficients: Tensor

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.standardise = Standardiser(shape)
        self.register_buffer("anchors", torch.zeros(shape.seen, shape.description))
        self.register_buffer("coefficients", torch.zeros(shape.seen, shape.features))

    def fit(self, task: Task, prototypes: Tensor, settings: Settings) -> None:
        known = task.telling if NAMES in task.inputs else torch.ones_like(task.telling)
        self.coefficients = torch.zeros_like(prototypes)
        if not known.any():
            return
        self.standardise.fit(task.descriptions[known], task.shape)
        weights = {kind: 1 if kind == NAMES else settings["table_weight"] for kind in task.inputs}
        for kind, weight in weights.items():
            self.standardise.gain[task.shape.columns(kind)] *= (weight / sum(weights.values())) ** 0.5
        self.anchors = self.standardise(task.descriptions)
        gram = self._kernel(self.anchors[known])[:, known].double()
        gram.diagonal().add_(settings["ridge"])
        self.coefficients[known] = torch.linalg.solve(gram, prototypes[known].double()).float()

    def forward(self, descriptions: Tensor) -> Tensor:
        return unit(self._kernel(self.standardise(descriptions)) @ self.coefficients)

    def _kernel(self, standard: Tensor) -> Tensor:
        """Constant, linear and Gaussian terms, against each seen class."""
        products = standard @ self.anchors.T
        distances = (
            standard.square().sum(dim=1, keepdim=True) + self.anchors.square().sum(dim=1) - 2 * products
        )
        return 1 + 0.3 * products + 0.7 * torch.exp(-distances / 2)


class Method(Model):
    always_reads_names = True

    centre: Tensor
    whiten: Tensor
    prototypes: Tensor
    seen_names: Tensor  # vectors and biases that give the seen classes' name logits
    name_logit: Tensor  # scale, bias, and the constant logit of a label with no name
    names_tell: Tensor

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.from_all, self.from_tables = _KernelRidge(shape), _KernelRidge(shape.tables_only())
        sizes = {
            "centre": (shape.features,),
            "whiten": (shape.features, shape.features),
            "prototypes": (shape.seen, shape.features),
            "seen_names": (shape.seen, shape.inputs.get(NAMES, 0) + 1),
            "name_logit": (3,),
            "names_tell": (1,),
        }
        for name, size in sizes.items():
            self.register_buffer(name, torch.zeros(size))

    @classmethod
    def defaults(cls, shape: Shape) -> Settings:
        """A few classes cannot teach what a name looks like, so names alone decide among the unseen."""
        unseen_weight = 0.9 if NAMES not in shape.inputs else 0.5 if len(shape.inputs) > 1 else 0.0
        return {
            "shrinkage": 0.8,
            "ridge": 0.05,
            "table_weight": 3.0,
            "name_weight": 1.0,
            "unseen_weight": unseen_weight,
        }

    @classmethod
    def fit(cls, task: Task, settings: Settings) -> Model:
        model = cls(task.shape, settings).to(task.features.device)
        model._fit_images(task)
        model._fit_descriptions(task)
        return model

    @classmethod
    def candidates(cls, task: Task) -> Iterator[Model]:
        """The weights of the last step cost nothing to change, so they vary fastest."""
        has_names = NAMES in task.inputs
        # With no weight on its prototype, a label that has only a table's row could never be told apart.
        unseen_weights = _UNSEEN_WEIGHTS if list(task.inputs) == [NAMES] else _UNSEEN_WEIGHTS[1:]
        table_weights = _TABLE_WEIGHTS if has_names and len(task.inputs) > 1 else _TABLE_WEIGHTS[-1:]
        model = cls(task.shape, cls.defaults(task.shape)).to(task.features.device)
        for shrinkage in _SHRINKAGES:
            model.settings = model.settings | {"shrinkage": shrinkage}
            model._fit_images(task)
            for ridge, table_weight in product(_RIDGES, table_weights):
                model.settings = model.settings | {"ridge": ridge, "table_weight": table_weight}
                model._fit_descriptions(task)
                for name_weight, unseen_weight in product(
                    _NAME_WEIGHTS if has_names else [1.0], unseen_weights
                ):
                    model.settings = model.settings | {
                        "name_weight": name_weight,
                        "unseen_weight": unseen_weight,
                    }
                    yield model

    def default_penalty(self, task: Task) -> float:
        """Measured on held-out images, since training images sit closer to their prototypes than new ones."""
        order = torch.argsort(task.targets, stable=True)
        held_out = torch.zeros_like(task.targets, dtype=torch.bool)
        held_out[order[::3]] = True
        held_out &= (torch.bincount(task.targets) > 1)[task.targets]
        own_cosine = _LONE_IMAGE_COSINE
        if held_out.any():
            rest = Method(task.shape, self.settings).to(task.features.device)
            rest._fit_images(task.part(torch.ones_like(task.telling), ~held_out))
            white = unit((task.features[held_out] - rest.centre) @ rest.whiten)
            own_cosine = float((white * unit(rest.prototypes)[task.targets[held_out]]).sum(dim=1).mean())
        share = _BOUNDARY_SHARE - _PREDICTED_SHARE * float(self.settings["unseen_weight"])
        return _PROTOTYPE_WEIGHT * own_cosine * share

    def _fit_images(self, task: Task) -> None:
        means = task.class_means()
        self.centre = means.mean(dim=0)
        # The class means join in a little, so that there is a spread even with one image a class.
        deviations = torch.cat([task.features - means[task.targets], means - self.centre])
        self.whiten = whitening(deviations, self.settings["shrinkage"])
        self.prototypes = (means - self.centre) @ self.whiten
        if NAMES in task.inputs:
            self.seen_names = task.seen_names()
            own_logit = float((with_bias(means, 1) * self.seen_names).sum(dim=1).mean())
            self.name_logit = means.new_tensor(
                [task.name_scale, task.name_bias, own_logit - _NAMELESS_HANDICAP]
            )
            self.names_tell = means.new_tensor([task.names_tell])

    def _fit_descriptions(self, task: Task) -> None:
        self.from_tables.fit(task.tables_only(), self.prototypes, self.settings)
        self.from_all.fit(task, self.prototypes, self.settings)

    def embed_images(self, features: Tensor) -> Tensor:
        white = unit((features - self.centre) @ self.whiten)
        return torch.cat([white, features], dim=1) if NAMES in self.shape.inputs else white

    def embed_classes(self, descriptions: Tensor) -> Tensor:
        weight = _PROTOTYPE_WEIGHT * self.settings["unseen_weight"]
        predicted = self.from_tables(descriptions[:, -len(self.from_tables.standardise.centre) :])
        if NAMES not in self.shape.inputs:
            return with_bias(weight * predicted)
        names = descriptions[:, self.shape.columns(NAMES)]
        has_name = names.square().sum(dim=1, keepdim=True) > 0.5  # all zeros stands for no name
        predicted = torch.where(has_name & (self.names_tell > 0), self.from_all(descriptions), predicted)
        scale, bias, nameless_logit = self.name_logit.unbind()
        name_term = with_bias(scale * names, torch.where(has_name, bias, nameless_logit))
        return torch.cat([weight * predicted, self.settings["name_weight"] * name_term], dim=1)

    def embed_seen(self, descriptions: Tensor) -> Tensor:
        names = _SEEN_NAME_SHARE * self.settings["name_weight"] * self.seen_names
        return torch.cat([_PROTOTYPE_WEIGHT * unit(self.prototypes), names], dim=1)
