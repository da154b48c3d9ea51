"""Assembles a bundle from an encoder and a trained head. It knows nothing of how the head works."""

import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

from zsl_export.exporter import bake_labels, bare_manifest
from zsl_export.graphs.from_torch import write_graph
from zsl_export.options import Precision, Target
from zsl_export.staging import staged_folder
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.checksummed import records_of
from zsl_runtime.bundle.manifest import BUNDLE, NOUN_VECTORS, EncoderOrigin, EpisodicRecipe, HeadRecipe
from zsl_runtime.core.progress import stage
from zsl_runtime.encoders.label_vectors import choose_labels, to_stored
from zsl_runtime.encoders.text import text_files
from zsl_runtime.heads.loading import load_head
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.label import Label

if TYPE_CHECKING:
    import torch

Graphs = Mapping[str, "tuple[torch.nn.Module, int]"]  # for each file, its module and its input's width


@dataclass(frozen=True)
class TrainedHead:
    method: str
    recipe: HeadRecipe
    prompts: Sequence[str]
    graphs: Graphs
    target: Target
    arrays: Sequence[Path]  # files that go into the bundle as they are


@dataclass(frozen=True)
class FewShotHead:
    method: str
    recipe: EpisodicRecipe
    graphs: Graphs
    target: Target


def export_trained(target: Path, encoder: Bundle | None, head: TrainedHead, baked: Sequence[Label]) -> Bundle:
    """With no `encoder`, the bundle scores ready-made features."""
    recipe = head.recipe
    with staged_folder(target, BUNDLE) as folder:
        _write_graphs(head.graphs, folder)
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
            manifest = bake_labels(staged, choose_labels(staged, baked))
            manifest = replace(manifest, files=records_of(folder))
        load_head(Bundle(folder, manifest), LabelRequest())  # every label must have its description
        BUNDLE.write(folder, manifest)
    return Bundle(target, manifest)


def export_episodic(target: Path, encoder: Bundle, head: FewShotHead, baked: Sequence[Label]) -> Bundle:
    """Such a head reads no names, so only the image side of the encoder is kept."""
    text = encoder.manifest.text
    left_out = {NOUN_VECTORS, *(text_files(text) if text else ())}
    with staged_folder(target, BUNDLE) as folder:
        _write_graphs(head.graphs, folder)
        for name in encoder.manifest.files.keys() - left_out:
            shutil.copyfile(encoder.verified(name), folder / name)
        manifest = replace(
            encoder.manifest,
            method=head.method,
            training="trained",
            projection="learned",
            target=head.target.value,
            text=None,
            prompts=[],
            labels=to_stored(baked) or None,
            names=None,
            episodic=head.recipe,
            files=records_of(folder),
        )
        BUNDLE.write(folder, manifest)
    return Bundle(target, manifest)


def _write_graphs(graphs: Graphs, folder: Path) -> None:
    import torch

    with stage("Converting the head", len(graphs)) as advance:
        for name, (module, size) in graphs.items():
            write_graph(module, torch.ones(2, size), folder / name, large=False)
            advance()
