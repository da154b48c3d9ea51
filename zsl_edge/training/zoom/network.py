"""LDF's zoom net (Li et al. 2018): it picks a square of the image, which the encoder then sees enlarged.

The backbone stays frozen and serves both scales. The exported encoder gives their features side by side.
"""

from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from zsl_edge.training.core.tensors import unit
from zsl_export.backbone import Backbone
from zsl_export.model_files import ModelFiles

_GRID, _HIDDEN = 7, 64
_SIDE = 0.5  # of the squares that pre-training points at, as a share of the image
_LEAST_SIDE = 0.25


def enlarge(pixels: Tensor, squares: Tensor) -> Tensor:
    """Crops (batch, height, width, 3) to squares of (centre x, centre y, side), at full size.

    Bilinear interpolation as two matrix products, which is differentiable and needs no special operator.
    """

    def weights(centres: Tensor, size: int) -> Tensor:
        steps = torch.arange(size, device=pixels.device)
        places = (centres + squares[:, 2:] * ((steps + 0.5) / size - 0.5)) * size - 0.5
        return (1 - (places.clamp(0, size - 1)[:, :, None] - steps).abs()).relu()[:, None]

    rows, columns = weights(squares[:, 1:2], pixels.shape[1]), weights(squares[:, :1], pixels.shape[2])
    return (rows @ pixels.permute(0, 3, 1, 2) @ columns.transpose(2, 3)).permute(0, 2, 3, 1)


def on_grid(maps: Tensor) -> Tensor:
    """(batch, channels, rows, columns) of any size, to a fixed grid."""
    grid: Tensor = nn.functional.interpolate(maps, (_GRID, _GRID), mode="bilinear")
    return grid


def activation(grid: Tensor) -> Tensor:
    """How strongly each cell stands out, as a standard score within its image."""
    strength = grid.square().mean(dim=1).sqrt().flatten(1)
    strength = strength - strength.mean(dim=1, keepdim=True)
    return unit(strength) * _GRID


def most_activated(grid: Tensor) -> Tensor:
    """The square of `_SIDE` that holds the most activation, of those inside the image."""
    centres = torch.linspace(_SIDE / 2, 1 - _SIDE / 2, 15, device=grid.device)
    cells = (torch.arange(_GRID, device=grid.device) + 0.5) / _GRID
    covered = (0.5 + _GRID * (_SIDE / 2 - (centres[:, None] - cells).abs())).clamp(0, 1)
    best = (covered @ activation(grid).view(-1, _GRID, _GRID) @ covered.T).flatten(1).argmax(dim=1)
    x, y = centres[best % len(centres)], centres[best // len(centres)]
    return torch.stack([x, y, torch.full_like(x, _SIDE)], dim=1)


class ZoomNet(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.interest = nn.Parameter(torch.zeros(channels))  # what draws it, besides plain activation
        self.layers = nn.Sequential(
            nn.Linear(_GRID**2, _HIDDEN), nn.Tanh(), nn.Linear(_HIDDEN, 3), nn.Sigmoid()
        )

    def forward(self, grid: Tensor) -> Tensor:
        """Squares of (centre x, centre y, side) that lie inside the image, from 0 to 1."""
        interest = unit(grid.flatten(2).transpose(1, 2)) @ self.interest
        shares: Tensor = self.layers((activation(grid) + interest).softmax(dim=1) * _GRID)
        side = _LEAST_SIDE + (1 - _LEAST_SIDE) * shares[:, 2:]
        return torch.cat([side / 2 + (1 - side) * shares[:, :2], side], dim=1)


class ZoomedEncoder(nn.Module):
    def __init__(self, backbone: Backbone, zoom: ZoomNet) -> None:
        super().__init__()
        self.backbone, self.zoom = backbone, zoom

    def forward(self, pixels: Tensor) -> Tensor:
        pixels = pixels.float()
        whole, maps = self.backbone.pooled_and_maps(pixels)
        zoomed = self.backbone(enlarge(pixels, self.zoom(on_grid(maps))))
        return torch.cat([unit(whole), unit(zoomed)], dim=1)


def load_zoomed(files: ModelFiles, zoom_weights: Path) -> ZoomedEncoder:
    weights = load_file(zoom_weights)
    zoom = ZoomNet(len(weights["interest"]))
    zoom.load_state_dict(weights)
    return ZoomedEncoder(Backbone(files), zoom)
