"""Image-only encoders, loaded by transformers and exported through PyTorch."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from zsl_export.model_files import ModelFiles
from zsl_export.synthetic import probe_pixels
from zsl_export.torch_graphs import write_graph
from zsl_runtime.arrays import unit_length
from zsl_runtime.errors import ZslError
from zsl_runtime.manifest import IMAGE_GRAPH, PROBES, ImageRecipe
from zsl_runtime.progress import Progress
from zsl_runtime.wheels import require_train_extra

FAMILIES = ("resnet", "dinov2")

# From this size up, the ConvNeXt processor that ResNet uses squashes instead of cropping.
_SQUASHED_FROM = 384


def write_encoder(files: ModelFiles, folder: Path, progress: Progress) -> ImageRecipe:
    """Write the fp32 image graph and its probes."""
    require_train_extra(f"Converting {files.name}", "torch", "transformers", "onnxscript")
    import torch
    import transformers

    processor = files.preprocessor_config()
    recipe = _recipe(processor)
    weights = files.require("model.safetensors")
    gain, offset = (torch.from_numpy(term.astype(np.float32)) for term in files.pixel_normalisation())

    class PooledFeatures(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.model = transformers.AutoModel.from_pretrained(weights.parent, dtype=torch.float32)

        def forward(self, pixels: torch.Tensor) -> Any:
            return self.model((pixels.float() * gain + offset).permute(0, 3, 1, 2)).pooler_output.flatten(1)

    with progress.stage("Converting the image encoder", 1) as advance, torch.no_grad():
        # It would list the classifier's weights, which are not needed.
        transformers.logging.set_verbosity_error()
        transformers.logging.disable_progress_bar()
        module, pixels = PooledFeatures().eval(), probe_pixels(recipe.width)
        np.savez(
            folder / PROBES, pixels=pixels, vectors=unit_length(module(torch.from_numpy(pixels)).numpy())
        )
        write_graph(module, torch.from_numpy(pixels), folder / IMAGE_GRAPH, large=True)
        advance()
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
