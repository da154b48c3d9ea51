"""What `train` writes and `export` reads: JSON and safetensors, no pickle."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors.numpy import save

from zsl_export.staging import staged_folder
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.checksummed import FileRecord, FolderKind, records_of
from zsl_runtime.bundle.manifest import (
    GATE_ARRAYS,
    PROBES,
    SEEN_CLASSES,
    TABLE_FILES,
    EpisodicRecipe,
    HeadRecipe,
)
from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.errors import BundleError, ZslError
from zsl_runtime.labels.table import Table

WEIGHTS = "weights.safetensors"
GATE_WEIGHTS = "gate_weights.safetensors"
ZOOM_WEIGHTS = "zoom_weights.safetensors"
COMPARER_WEIGHTS = "comparer_weights.safetensors"
CONV4_WEIGHTS = "conv4_weights.safetensors"
ENCODER_PROBES = "encoder_probes.safetensors"
CHECKPOINT = FolderKind(
    noun="checkpoint",
    command="train",
    record_name="checkpoint.json",
    format_version=2,
    telltale_files=frozenset({WEIGHTS, SEEN_CLASSES, COMPARER_WEIGHTS, CONV4_WEIGHTS, ENCODER_PROBES}),
    other_files=frozenset({GATE_WEIGHTS, GATE_ARRAYS, ZOOM_WEIGHTS, *TABLE_FILES.values()}),
)


def default_checkpoint(method: str) -> Path:
    return Path("checkpoints", method)


@dataclass(frozen=True)
class EncoderSource:
    encoder: str  # a hub id, or an absolute path
    revision: str | None
    precision: str


@dataclass(frozen=True)
class CheckpointRecord:
    method: str
    settings: dict[str, Any]
    seed: int
    encoder: EncoderSource | None
    prompts: list[str]
    head: HeadRecipe
    validation: dict[str, Any] | None
    files: dict[str, FileRecord]


@dataclass(frozen=True)
class EpisodicRecord:
    method: str
    settings: dict[str, Any]
    seed: int
    encoder: EncoderSource | None  # none for conv4, which the checkpoint holds
    episodic: EpisodicRecipe
    validation: dict[str, Any]
    files: dict[str, FileRecord]


@dataclass(frozen=True)
class AnyRecord:
    """What tells the two kinds of record apart."""

    method: str
    episodic: EpisodicRecipe | None = None


def check_same_kind(target: Path, on_episodes: bool) -> None:
    """The zero-shot and the few-shot `relation` share a default folder, and neither outdates the other."""
    with suppress(BundleError):  # absent or damaged
        if bool(CHECKPOINT.read(target, AnyRecord).episodic) != on_episodes:
            raise ZslError(
                f"{target} holds a {'zero' if on_episodes else 'few'}-shot model, which this would replace. "
                f"Give another --output, or --output {target} to replace it."
            )


def encoder_source(encoder: Bundle, given: str | None) -> tuple[EncoderSource, dict[str, Floats]]:
    """Where export will find the encoder that was `given`, and the probes by which it will know it."""
    origin = encoder.manifest.encoder
    where = origin.name if origin.revision else str(Path(given or "").resolve())
    probes = {"vectors": np.load(encoder.verified(PROBES))["vectors"]}
    return EncoderSource(where, origin.revision, encoder.manifest.precision), probes


def check_finite_weights(method: str, arrays: dict[str, dict[str, Floats]]) -> None:
    if not all(np.isfinite(array).all() for file in arrays.values() for array in file.values()):
        raise ZslError(f"Training {method} gave non-finite weights. Are the classes' images all the same?")


def write_checkpoint(
    target: Path,
    record: CheckpointRecord | EpisodicRecord,
    arrays: dict[str, dict[str, Floats]],
    tables: Sequence[Table] = (),
) -> None:
    """`arrays` holds the content of each safetensors file."""
    with staged_folder(target, CHECKPOINT) as folder:
        for name, content in arrays.items():
            (folder / name).write_bytes(save(content))
        for table in tables:
            table.save(folder / TABLE_FILES[table.kind])
        CHECKPOINT.write(folder, replace(record, files=records_of(folder)))
