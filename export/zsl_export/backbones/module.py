"""An image-only encoder as a PyTorch module. Importing this needs the train extra."""

import math

import torch
import transformers
from torch import Tensor, nn

from zsl_export.model_files import ModelFiles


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
