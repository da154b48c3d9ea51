"""Assembles a bundle from an encoder and a trained head. It knows nothing of how the head works."""

import shutil
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from zsl_export.exporter import bake_labels, finish_encoder
from zsl_export.graphs.from_torch import Graphs, write_graph, write_module
from zsl_export.options import ExportChanges
from zsl_export.staging import staged_folder
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.checksummed import records_of
from zsl_runtime.bundle.manifest import (
    BUNDLE,
    EMPTY_VECTORS,
    NOUN_VECTORS,
    WINDOW_GRAPHS,
    EpisodicRecipe,
    HeadRecipe,
    Manifest,
)
from zsl_runtime.core.progress import stage
from zsl_runtime.encoders.label_vectors import choose_labels, to_stored
from zsl_runtime.encoders.text import text_files
from zsl_runtime.heads.loading import load_head
from zsl_runtime.heads.request import LabelRequest


@dataclass(frozen=True)
class TrainedHead:
    method: str
    recipe: HeadRecipe | EpisodicRecipe
    prompts: list[str]
    graphs: Graphs
    arrays: Sequence[Path]  # files that go into the bundle as they are


def export_trained(target: Path, encoder: Bundle, head: TrainedHead, changes: ExportChanges) -> Bundle:
    manifest, copied = encoder.manifest, set(encoder.manifest.files)
    if manifest.text and (changes.labels or isinstance(head.recipe, EpisodicRecipe)):
        copied -= {*text_files(manifest.text)}
    if isinstance(head.recipe, HeadRecipe):
        manifest = replace(manifest, head=head.recipe)
    else:  # it reads no names, so only the image side of the encoder is kept
        copied -= {NOUN_VECTORS, EMPTY_VECTORS, *WINDOW_GRAPHS.values()}
        labels = to_stored(changes.labels) or None
        manifest = replace(manifest, episodic=head.recipe, text=None, names=None, labels=labels)
    with staged_folder(target, BUNDLE) as folder:
        with stage("Converting the head", len(head.graphs)) as advance:
            for name, (module, example) in head.graphs.items():
                write_graph(module, example, folder / name, large=False)
                advance()
        for path in (*head.arrays, *map(encoder.verified, copied)):
            shutil.copyfile(path, folder / path.name)
        manifest = replace(
            manifest,
            method=head.method,
            training="trained",
            projection="learned",
            target=changes.target.value,
            prompts=head.prompts,
            threshold=changes.threshold,
            min_confidence=changes.min_confidence,
            files=records_of(folder, known={name: encoder.manifest.files[name] for name in copied}),
        )
        if manifest.head:
            if changes.labels:
                staged = Bundle(folder, manifest)
                manifest = bake_labels(staged, choose_labels(staged, changes.labels), encoder)
                manifest = replace(manifest, files=records_of(folder, known=manifest.files))
            load_head(Bundle(folder, manifest), LabelRequest())  # every label must have its description
        BUNDLE.write(folder, manifest)
    return Bundle(target, manifest)


@contextmanager
def module_as_encoder(module: torch.nn.Module, manifest: Manifest) -> Iterator[Bundle]:
    """A trained image encoder as a scratch bundle.

    Never in fp16, whose rounding moves a zoom net's square enough to change the second scale's features.
    """
    assert manifest.image
    with tempfile.TemporaryDirectory(prefix="zsl-edge-") as scratch:
        write_module(module, manifest.image, Path(scratch))
        yield Bundle(Path(scratch), finish_encoder(Path(scratch), replace(manifest, precision="fp32")))
