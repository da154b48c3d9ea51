"""Image-only encoders, loaded by transformers and exported through PyTorch."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from PIL import Image

from zsl_export.graphs.from_torch import write_graph
from zsl_export.model_files import ModelFiles
from zsl_export.synthetic import probe_pixels
from zsl_runtime.backends.wheels import require_train_extra
from zsl_runtime.bundle.manifest import IMAGE_GRAPH, PROBES, ImageRecipe
from zsl_runtime.core.arrays import unit_length
from zsl_runtime.core.errors import ZslError
from zsl_runtime.core.progress import stage

if TYPE_CHECKING:
    import torch

# From this size up, the ConvNeXt processor that ResNet uses squashes instead of cropping.
_SQUASHED_FROM = 384


def write_backbone(files: ModelFiles, folder: Path) -> ImageRecipe:
    """Write the fp32 image graph and its probes."""
    require_train_extra(f"Converting {files.name}", "torch", "transformers", "onnxscript")
    from zsl_export.backbones.module import Backbone

    recipe = _recipe(files.preprocessor_config())
    write_module(Backbone(files), recipe, folder)
    return recipe


def write_module(module: "torch.nn.Module", recipe: ImageRecipe, folder: Path) -> None:
    import torch

    with stage("Converting the image encoder", 1) as advance, torch.no_grad():
        pixels = probe_pixels(recipe.width)
        np.savez(
            folder / PROBES, pixels=pixels, vectors=unit_length(module(torch.from_numpy(pixels)).numpy())
        )
        write_graph(module, torch.from_numpy(pixels), folder / IMAGE_GRAPH, large=True)
        advance()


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
