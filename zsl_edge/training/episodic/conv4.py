"""The four-block encoder of Sung et al. 2018, which is trained from nothing."""

import torch
from torch import Tensor, nn

from zsl_edge.training.options import ImageKind
from zsl_runtime.bundle.manifest import ImageRecipe

FILTERS = 64
_SIDES = {ImageKind.DRAWINGS: 28, ImageKind.PHOTOS: 84}
_NEVER_ZERO = 1e-3  # a vector of zeros has no direction
_FAINTEST_INK, _MOST_GAIN = 125, 4  # of 255. More gain would make strokes of a blank page's grain


def image_recipe(kind: ImageKind) -> ImageRecipe:
    return ImageRecipe(_SIDES[kind], _SIDES[kind], "bilinear")


def vector_size(kind: ImageKind) -> int:
    return FILTERS * (_SIDES[kind] // 4 - 2) ** 2


def block(channels: int, padding: int, pools: bool) -> nn.Sequential:
    """Pooling comes before the norm and the ReLU, which then have a quarter of the work."""
    return nn.Sequential(
        nn.Conv2d(channels, FILTERS, 3, padding=padding, bias=False),
        nn.MaxPool2d(2) if pools else nn.Identity(),
        nn.BatchNorm2d(FILTERS),
        nn.ReLU(inplace=True),
    )


class Conv4(nn.Module):
    """Pixels of (batch, side, side, channels), from 0 to 255, to maps flattened with their channels last."""

    def __init__(self, kind: ImageKind) -> None:
        super().__init__()
        self.is_grey = kind is ImageKind.DRAWINGS
        self.blocks = nn.Sequential(
            block(1 if self.is_grey else 3, 0, pools=True),
            block(FILTERS, 0, pools=True),
            block(FILTERS, 1, pools=False),
            block(FILTERS, 1, pools=False),
        )

    def forward(self, pixels: Tensor) -> Tensor:
        # The second pooling would drop two rows and columns at one edge. Now each edge loses one, at no cost.
        inputs = pixels[:, 1:-1, 1:-1].float()
        if self.is_grey:
            inputs = _dark_on_white(inputs.mean(dim=3, keepdim=True))
        maps: Tensor = self.blocks(inputs.permute(0, 3, 1, 2) / 127.5 - 1)
        return maps.permute(0, 2, 3, 1).flatten(1).float() + _NEVER_ZERO


def _dark_on_white(grey: Tensor) -> Tensor:
    """The edges show the paper. On any other than it was trained on, all drawings would look alike."""
    low, high = grey.amin(dim=(1, 2), keepdim=True), grey.amax(dim=(1, 2), keepdim=True)
    edges = torch.cat([grey[:, 0], grey[:, -1], grey[:, :, 0], grey[:, :, -1]], dim=1)
    is_dark = edges.mean(dim=1)[:, None, None] < (low + high) / 2
    paper = torch.where(is_dark, 255 - low, high)
    strength = torch.minimum(paper / 255, (high - low) / _FAINTEST_INK).clamp(min=1 / _MOST_GAIN)
    return 255 - torch.where(is_dark, grey - low, high - grey) / strength
