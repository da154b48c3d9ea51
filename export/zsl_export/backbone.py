"""Image-only encoders, loaded by transformers and exported through PyTorch. It needs the train extra."""

import math
from pathlib import Path
from typing import Any

import torch
import transformers
from PIL import Image
from torch import Tensor, nn

from zsl_export.graphs.from_torch import write_module
from zsl_export.model_files import ModelFiles
from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.errors import ZslError

# From this size up, the ConvNeXt processor that ResNet uses squashes instead of cropping.
_SQUASHED_FROM = 384


class Backbone(nn.Module):
    """Pixels of (batch, height, width, 3), from 0 to 255, to pooled features."""

    def __init__(self, files: ModelFiles) -> None:
        super().__init__()
        # It would list the classifier's weights, which are not needed.
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        folder = files.require("model.safetensors").parent
        # The fused attention exports with a guard against NaN, on which TensorRT's builder fails.
        self.model = transformers.AutoModel.from_pretrained(
            folder, dtype=torch.float32, attn_implementation="eager"
        )
        gain, offset = (torch.from_numpy(term).float() for term in files.pixel_normalisation())
        self.gain, self.offset = nn.Buffer(gain), nn.Buffer(offset)
        self.eval()

    def pooled_and_maps(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        """The maps are the last layer's, as (batch, channels, rows, columns)."""
        output = self.model((pixels.float() * self.gain + self.offset).permute(0, 3, 1, 2))
        maps = output.last_hidden_state
        if maps.ndim == 3:  # a class token, and then the patches
            side = math.isqrt(maps.shape[1] - 1)
            maps = maps[:, 1:].transpose(1, 2).unflatten(2, (side, side))
        return output.pooler_output.flatten(1), maps

    def forward(self, pixels: Tensor) -> Tensor:
        return self.pooled_and_maps(pixels)[0]


def write_backbone(files: ModelFiles, folder: Path) -> ImageRecipe:
    recipe = _recipe(files.preprocessor_config())
    write_module(Backbone(files), recipe, folder)
    return recipe


def _recipe(processor: dict[str, Any]) -> ImageRecipe:
    resample = Image.Resampling(processor.get("resample", Image.Resampling.BICUBIC)).name.lower()
    size = _side(processor["size"])
    if "crop_pct" in processor:
        edge = int(size / processor["crop_pct"]) if size < _SQUASHED_FROM else None
        return ImageRecipe(size, size, resample, edge)
    if processor.get("do_center_crop") and (crop := _side(processor["crop_size"])) <= size:
        return ImageRecipe(crop, crop, resample, size)
    raise ZslError(
        "The encoder's preprocessor config has neither crop_pct nor a centre crop within its size."
    )


def _side(size: int | dict[str, int]) -> int:
    return size if isinstance(size, int) else size.get("shortest_edge") or size["height"]
