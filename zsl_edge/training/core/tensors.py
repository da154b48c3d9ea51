"""Small operations on tensors."""

import numpy as np
import torch
from torch import Tensor, nn

from zsl_runtime.backends.devices import CPU, Device
from zsl_runtime.core.arrays import Floats


def to_array(tensor: Tensor) -> Floats:
    return np.ascontiguousarray(tensor.detach().cpu().numpy())


def module_weights(module: nn.Module) -> dict[str, Floats]:
    return {name: to_array(tensor) for name, tensor in module.state_dict().items()}


def torch_device(device: Device) -> str:
    return f"cuda:{device.index}" if device.kind != CPU and torch.cuda.is_available() else CPU


def with_bias(vectors: Tensor, bias: float | Tensor = 0) -> Tensor:
    return torch.cat([vectors, torch.zeros_like(vectors[:, :1]) + bias], dim=1)


def unit(vectors: Tensor) -> Tensor:
    return nn.functional.normalize(vectors, dim=-1)


def add_noise(values: Tensor, deviation: float) -> Tensor:
    return values + deviation * torch.randn_like(values)


def whitening(deviations: Tensor, shrinkage: float) -> Tensor:
    """The symmetric matrix that whitens these rows, with their covariance shrunk toward a sphere."""
    variances, axes = torch.linalg.eigh((deviations.T @ deviations).double() / len(deviations))
    variances = (1 - shrinkage) * variances.clamp(min=0) + shrinkage * variances.mean() + 1e-12
    matrix: Tensor = (axes * variances.rsqrt()) @ axes.T
    return matrix.float()


def ridge_weights(targets: Tensor, basis: Tensor) -> Tensor:
    """For each target row t, the w that minimises |t - w basis|^2 + |w|^2."""
    gram = (basis @ basis.T).double()
    gram.diagonal().add_(1)
    weights: Tensor = torch.linalg.solve(gram, (basis @ targets.T).double())
    return weights.T.float()


def shrunk_means(values: Tensor, targets: Tensor, classes: int, prior: int) -> Tensor:
    """Each class's mean value, drawn towards the mean of all as if by `prior` more images."""
    totals, sizes = torch.bincount(targets, values, classes), torch.bincount(targets, minlength=classes)
    return ((totals + prior * values.mean()) / (sizes + prior)).clamp(min=1e-6)
