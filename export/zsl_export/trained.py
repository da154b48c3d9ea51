"""Assembles a bundle from an encoder and a trained head. It knows nothing of how the head works."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from zsl_export.exporter import bake_labels, bare_manifest
from zsl_export.options import Precision, Target
from zsl_export.staging import staged_folder
from zsl_export.torch_graphs import write_graph
from zsl_runtime.bundle import Bundle
from zsl_runtime.head import LabelRequest, load_head
from zsl_runtime.label_vectors import choose_labels
from zsl_runtime.labels import Label
from zsl_runtime.manifest import BUNDLE, EncoderOrigin, HeadRecipe
from zsl_runtime.progress import Progress
from zsl_runtime.sealed import records_of

if TYPE_CHECKING:
    import torch


@dataclass(frozen=True)
class TrainedHead:
    method: str
    recipe: HeadRecipe
    prompts: Sequence[str]
    graphs: Mapping[str, "tuple[torch.nn.Module, int]"]  # for each file, its module and its input's width
    target: Target
    arrays: Sequence[Path]  # files that go into the bundle as they are


def export_trained(
    target: Path, encoder: Bundle | None, head: TrainedHead, baked: Sequence[Label], progress: Progress
) -> Bundle:
    """With no `encoder`, the bundle scores ready-made features."""
    import torch

    recipe = head.recipe
    with staged_folder(target, BUNDLE) as folder:
        with progress.stage("Converting the head", len(head.graphs)) as advance:
            for name, (module, size) in head.graphs.items():
                write_graph(module, torch.ones(2, size), folder / name, large=False)
                advance()
        for path in (*head.arrays, *(map(encoder.verified, encoder.manifest.files) if encoder else ())):
            shutil.copyfile(path, folder / path.name)
        manifest = replace(
            encoder.manifest
            if encoder
            else bare_manifest(EncoderOrigin("ready-made features", None), Precision.FP32, None),
            method=head.method,
            training="trained",
            projection="learned",
            target=head.target.value,
            prompts=list(head.prompts),
            head=recipe,
            files=records_of(folder),
        )
        if baked:
            staged = Bundle(folder, manifest)
            manifest = bake_labels(staged, choose_labels(staged, baked), progress)
            manifest = replace(manifest, files=records_of(folder))
        load_head(Bundle(folder, manifest), LabelRequest(), progress)  # every label must have its description
        BUNDLE.write(folder, manifest)
    return Bundle(target, manifest)
