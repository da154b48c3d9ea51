"""PyTorch modules to ONNX, for backbones and trained heads. PyTorch is imported only when it is used."""

import logging
import warnings
from pathlib import Path
from typing import TYPE_CHECKING

from zsl_export.graphs.builder import OPSET
from zsl_runtime.core.errors import ZslError

if TYPE_CHECKING:
    import torch

Graphs = dict[str, tuple["torch.nn.Module", "torch.Tensor"]]  # by file: a module, and an example input


def write_graph(module: "torch.nn.Module", example: "torch.Tensor", path: Path, *, large: bool) -> None:
    """One input and one output, with any batch size. A `large` graph gets a separate file of weights."""
    import onnx_ir
    import torch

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
