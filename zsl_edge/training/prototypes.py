"""The arrays behind `fit` in a trained bundle, which are the same for every method."""

import math

import torch
from torch import Tensor

from zsl_edge.training.core.preprocessing import Standardiser
from zsl_edge.training.core.task import Task
from zsl_edge.training.core.tensors import shrunk_means, to_array, unit
from zsl_runtime.core.arrays import Floats

# Above the promised 95%, since new photos differ a little more than training photos do.
_KEPT = 0.975
# A class's spread counts as much as the common spread once it has this many images.
_PRIOR_IMAGES = 5
_RIDGE = 0.1
_SMALLEST_RADIUS = 0.01


def fit_arrays(task: Task) -> dict[str, Floats]:
    """Prototypes and radii of the seen classes, and the linear map and radius that give an unseen class's."""
    means = task.class_means()
    weight, bias, left_out = _regress(task.tables_only(), means)
    unseen_radius = _bound(1 - (task.features * unit(left_out)[task.targets]).sum(dim=1), len(means))
    arrays = {
        "prototypes": unit(means),
        "radii": _seen_radii(task, means).clamp(min=_SMALLEST_RADIUS),
        "prototype_weight": weight,
        "prototype_bias": bias,
        "unseen_radius": unseen_radius.clamp(min=_SMALLEST_RADIUS)[None],
    }
    return {name: to_array(array.float()) for name, array in arrays.items()}


def _seen_radii(task: Task, means: Tensor) -> Tensor:
    """From each image's cosine distance to the mean of the other images of its class."""
    distances, targets = task.distances_to_others()
    if not len(distances):  # nothing shows how a class varies, so it reaches as far as the others
        between = (1 - unit(means) @ unit(means).T).sum() / (len(means) * (len(means) - 1))
        return (1.1 * between).expand(len(means))
    spreads = shrunk_means(distances, targets, len(means), _PRIOR_IMAGES)
    return spreads * _bound(distances / spreads[targets], len(distances))


def _bound(values: Tensor, independent: int) -> Tensor:
    """The quantile that keeps enough, widened when it rests on few samples."""
    return values.quantile(_KEPT) * (1 + 1 / math.sqrt(independent))


def _regress(task: Task, means: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Ridge from raw descriptions to class means, and each class's prediction when it is left out."""
    standardise = Standardiser(task.shape).fit(task.descriptions)
    standard = standardise(task.descriptions).double()
    constant = 100  # a barely penalised intercept
    gram = standard @ standard.T + constant
    gram.diagonal().add_(_RIDGE)
    inverse = torch.linalg.inv(gram)
    dual = inverse @ means.double()
    weight = standardise.gain[:, None] * (standard.T @ dual)
    bias = constant * dual.sum(dim=0) - standardise.centre.double() @ weight
    return weight, bias, (means - dual / inverse.diagonal()[:, None]).float()
