"""The pixels that conv4 trains on: what kind they are, and how each episode varies them."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from zsl_edge.data.features import pixels_or_error
from zsl_edge.data.photos import LabelledPhoto
from zsl_edge.training.episodic.conv4 import image_recipe
from zsl_edge.training.options import ImageKind
from zsl_runtime.core.arrays import Pixels
from zsl_runtime.core.errors import ImageError
from zsl_runtime.core.parallel import map_in_order
from zsl_runtime.core.progress import stage

_SAMPLE = 100
_NEARLY = 24  # of 255
_LEAST_BLANK = 2 / 3
_MOST_WARP = 0.1  # in scale and shear, and in shift as a share of half the side


def kind_of(photos: Sequence[LabelledPhoto]) -> ImageKind:
    """Drawings if most are grey marks on blank white or black."""
    recipe = image_recipe(ImageKind.PHOTOS)
    sample = map_in_order(lambda photo: pixels_or_error(photo, recipe), photos[:: len(photos) // _SAMPLE + 1])
    votes = [_is_drawing(pixels) for pixels in sample if not isinstance(pixels, ImageError)]
    return ImageKind.DRAWINGS if 2 * sum(votes) > len(votes) else ImageKind.PHOTOS


def _is_drawing(pixels: Pixels) -> bool:
    blank = max(np.mean(pixels < _NEARLY), np.mean(pixels > 255 - _NEARLY))
    return bool(blank >= _LEAST_BLANK and np.ptp(pixels, axis=2).max() < _NEARLY)


def read_pixels(photos: Sequence[LabelledPhoto], kind: ImageKind) -> list[Pixels | ImageError]:
    """Through the runtime's decoder, so that training sees what the bundle will."""
    recipe, results = image_recipe(kind), []
    with stage("Reading images", len(photos)) as advance:
        for result in map_in_order(lambda photo: pixels_or_error(photo, recipe), photos):
            results.append(result)
            advance()
    return results


def vary(pixels: Tensor, kind: ImageKind) -> Tensor:
    """(episodes, images, side, side, 3) to one batch, with each image slightly warped.

    A mirrored or turned character is a new class, and a photo is the same one. Doing the same to a whole
    episode is right for both. Photos have an up, so they are not turned.
    """
    episodes, count = pixels.shape[:2]
    images = pixels.flatten(0, 1).permute(0, 3, 1, 2).float()
    angles = torch.zeros(episodes)
    if kind is ImageKind.DRAWINGS:
        images, angles = images.mean(dim=1, keepdim=True), torch.randint(4, (episodes,)) * math.pi / 2
    mirror, cos, sin = torch.randint(2, (episodes,)) * 2 - 1, angles.cos(), angles.sin()
    turns = torch.stack([mirror * cos, -mirror * sin, sin, cos], dim=1).view(-1, 2, 2)
    warps = torch.eye(2, 3) + _MOST_WARP * (2 * torch.rand(len(images), 2, 3) - 1)
    moves = (turns.repeat_interleave(count, dim=0) @ warps).to(images.device)
    grid = nn.functional.affine_grid(moves, list(images.shape), align_corners=False)
    warped = nn.functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
    return warped.permute(0, 2, 3, 1)
