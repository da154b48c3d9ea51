"""PyTorch modules to ONNX, for backbones and trained heads. Importing this needs the train extra."""

import logging
import warnings
from pathlib import Path

import numpy as np
import onnx_ir
import torch

from zsl_export.graphs.builder import OPSET
from zsl_export.synthetic import probe_pixels
from zsl_runtime.bundle.manifest import IMAGE_GRAPH, PROBES, ImageRecipe
from zsl_runtime.core.arrays import unit_length
from zsl_runtime.core.errors import ZslError
from zsl_runtime.core.progress import stage

Graphs = dict[str, tuple[torch.nn.Module, torch.Tensor]]  # by file: a module, and an example input


def write_module(module: torch.nn.Module, recipe: ImageRecipe, folder: Path) -> None:
    """Writes an image encoder's fp32 graph, and its probes."""
    with stage("Converting the image encoder", 1) as advance, torch.no_grad():
        pixels = probe_pixels(recipe.width)
        np.savez(
            folder / PROBES, pixels=pixels, vectors=unit_length(module(torch.from_numpy(pixels)).numpy())
        )
        write_graph(module, torch.from_numpy(pixels), folder / IMAGE_GRAPH, large=True)
        advance()


def write_graph(module: torch.nn.Module, example: torch.Tensor, path: Path, *, large: bool) -> None:
    """One input and one output, with any batch size. A `large` graph gets a separate file of weights."""
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)  # it reports each optional package that is absent
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            module.eval(),
            (example,),
            input_names=["inputs"],
            output_names=["outputs"],
            dynamic_shapes=({0: "batch"},),
            opset_version=OPSET,
            dynamo=True,
            verbose=False,
        )
    if program is None:
        raise ZslError(f"PyTorch did not export {path.name}.")
    # Its notes on each node hold this machine's source paths, and bundles are passed on.
    for node in onnx_ir.traversal.RecursiveGraphIterator(program.model.graph):
        node.metadata_props.clear()
    program.save(path, external_data=large)
