"""Names, tables and seen images in one closed-form model. docs/design/methods.md has the formulas.

Every class has a prototype in a space where the spread within classes is whitened. A seen class's is the
mean of its images, and an unseen class's is predicted from its description by kernel ridge regression. A
label scores the cosine to its prototype, plus the pretrained model's logit for its name.
"""

from collections.abc import Iterable, Iterator

import torch
from torch import Tensor, nn

from zsl_edge.training.core.preprocessing import Standardiser
from zsl_edge.training.core.task import Shape, Task
from zsl_edge.training.core.tensors import unit, with_bias
from zsl_edge.training.methods import Grid, Model, Settings
from zsl_runtime.bundle.manifest import NAMES

_PROTOTYPE_WEIGHT = 25
# A seen class leans on its name less than an unseen one, since it has images.
_SEEN_NAME_SHARE = 0.75
# Without validation, the boundary between seen and unseen lies at this share of the cosine that a new
# image has to its class's prototype, less what predicted prototypes make up for.
_BOUNDARY_SHARE, _PREDICTED_SHARE = 0.85, 0.7
_LONE_IMAGE_COSINE = 0.2  # that cosine, where no class has a second image to measure it with
# An unseen label with no name gets the seen names' usual logit on their images, less this.
_NAMELESS_HANDICAP = 1.0


class _KernelRidge(nn.Module):
    """Descriptions to unit prototypes. Its anchors are the seen classes' standardised descriptions."""

    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.standardise = Standardiser(shape)
        self.anchors: Tensor = nn.Buffer(torch.zeros(shape.seen, shape.description))
        self.coefficients: Tensor = nn.Buffer(torch.zeros(shape.seen, shape.features))

    def fit(self, task: Task, prototypes: Tensor, settings: Settings) -> None:
        known = task.informative if NAMES in task.inputs else torch.ones_like(task.informative)
        self.coefficients = torch.zeros_like(prototypes)
        if not known.any():
            return
        self.standardise.fit(task.descriptions[known])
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

    def __init__(self, shape: Shape, settings: Settings) -> None:
        super().__init__(shape, settings)
        self.from_tables = _KernelRidge(shape.tables_only())
        self.from_all = self.from_tables if shape == shape.tables_only() else _KernelRidge(shape)
        self.centre: Tensor = nn.Buffer(torch.zeros(shape.features))
        self.whiten: Tensor = nn.Buffer(torch.zeros(shape.features, shape.features))
        self.prototypes: Tensor = nn.Buffer(torch.zeros(shape.seen, shape.features))
        # Vectors and biases that give the seen classes' name logits.
        self.seen_names: Tensor = nn.Buffer(torch.zeros(shape.seen, shape.inputs.get(NAMES, 0) + 1))
        self.name_logit: Tensor = nn.Buffer(torch.zeros(3))  # scale, bias, and that of a label with no name
        self.names_tell: Tensor = nn.Buffer(torch.zeros(1))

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
    def grid(cls, shape: Shape) -> Grid:
        has_names, only_names = NAMES in shape.inputs, list(shape.inputs) == [NAMES]
        return {
            "shrinkage": (0.4, 0.8),
            "ridge": (0.05, 0.5),
            "table_weight": (1.0, 3.0) if has_names and not only_names else (3.0,),
            "name_weight": (0.3, 0.6, 1.0) if has_names else (1.0,),
            # With no weight on its prototype, a label that has only a table's row could never be told apart.
            "unseen_weight": (0.0, 0.5, 0.9) if only_names else (0.5, 0.9),
        }

    @classmethod
    def fit_each(cls, task: Task, candidates: Iterable[Settings]) -> Iterator[Model]:
        """The weights of names and of unseen prototypes take no fitting."""
        model = cls(task.shape, {}).to(task.features.device)
        for settings in candidates:
            changed = {name for name, value in settings.items() if model.settings.get(name) != value}
            model.settings = settings
            if "shrinkage" in changed:
                model.fit_images(task)
            if changed & {"shrinkage", "ridge", "table_weight"}:
                model.fit_descriptions(task)
            yield model

    def default_penalty(self, task: Task) -> float:
        """Measured on held-out images, since training images sit closer to their prototypes than new ones."""
        order = torch.argsort(task.targets, stable=True)
        held_out = torch.zeros_like(task.targets, dtype=torch.bool)
        held_out[order[::3]] = True
        held_out &= (torch.bincount(task.targets) > 1)[task.targets]
        usual_cosine = _LONE_IMAGE_COSINE
        if held_out.any():
            rest = Method(task.shape, self.settings).to(task.features.device)
            rest.fit_images(task.subset(~held_out))
            white = unit((task.features[held_out] - rest.centre) @ rest.whiten)
            usual_cosine = float((white * unit(rest.prototypes)[task.targets[held_out]]).sum(dim=1).mean())
        share = _BOUNDARY_SHARE - _PREDICTED_SHARE * float(self.settings["unseen_weight"])
        return _PROTOTYPE_WEIGHT * usual_cosine * share

    def fit_images(self, task: Task) -> None:
        means = task.class_means()
        self.centre = means.mean(dim=0)
        self.whiten = task.class_whitening(self.settings["shrinkage"])
        self.prototypes = (means - self.centre) @ self.whiten
        if NAMES in task.inputs:
            self.seen_names = task.seen_names()
            usual_logit = float((with_bias(means, 1) * self.seen_names).sum(dim=1).mean())
            self.name_logit = means.new_tensor(
                [task.name_scale, task.name_bias, usual_logit - _NAMELESS_HANDICAP]
            )
            self.names_tell = means.new_tensor([task.names_tell])

    def fit_descriptions(self, task: Task) -> None:
        self.from_tables.fit(task.tables_only(), self.prototypes, self.settings)
        if self.from_all is not self.from_tables:
            self.from_all.fit(task, self.prototypes, self.settings)

    def embed_images(self, features: Tensor) -> Tensor:
        white = unit((features - self.centre) @ self.whiten)
        return torch.cat([white, features], dim=1) if NAMES in self.shape.inputs else white

    def embed_classes(self, descriptions: Tensor) -> Tensor:
        weight = _PROTOTYPE_WEIGHT * self.settings["unseen_weight"]
        predicted = self.from_tables(descriptions[:, -self.shape.tables_only().description :])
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
