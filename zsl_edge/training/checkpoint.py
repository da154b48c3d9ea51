"""What `train` writes and `export` reads: JSON and safetensors, no pickle."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from safetensors.numpy import save

from zsl_export.staging import staged_folder
from zsl_runtime.arrays import Floats
from zsl_runtime.manifest import GATE_ARRAYS, SEEN_CLASSES, TABLE_FILES, HeadRecipe
from zsl_runtime.sealed import FileRecord, FolderKind, records_of
from zsl_runtime.table import Table

WEIGHTS = "weights.safetensors"
GATE_WEIGHTS = "gate_weights.safetensors"
ZOOM_WEIGHTS = "zoom_weights.safetensors"
ENCODER_PROBES = "encoder_probes.safetensors"
CHECKPOINT = FolderKind(
    noun="checkpoint",
    command="train",
    record_name="checkpoint.json",
    format_version=2,
    telltale_files=frozenset({WEIGHTS, SEEN_CLASSES}),
    other_files=frozenset({ENCODER_PROBES, GATE_WEIGHTS, GATE_ARRAYS, ZOOM_WEIGHTS, *TABLE_FILES.values()}),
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


def write_checkpoint(
    target: Path, record: CheckpointRecord, arrays: dict[str, dict[str, Floats]], tables: Sequence[Table]
) -> None:
    """`arrays` holds the content of each safetensors file."""
    with staged_folder(target, CHECKPOINT) as folder:
        for name, content in arrays.items():
            (folder / name).write_bytes(save(content))
        for table in tables:
            table.save(folder / TABLE_FILES[table.kind])
        CHECKPOINT.write(folder, replace(record, files=records_of(folder)))
