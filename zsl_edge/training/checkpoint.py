"""What `train` writes and `export` reads: JSON and safetensors, no pickle."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from safetensors.numpy import save

from zsl_edge.training.options import TrainOptions
from zsl_export.staging import staged_folder
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.checksummed import FileRecord, FolderKind, records_of
from zsl_runtime.bundle.manifest import (
    GATE_ARRAYS,
    NONE_EXAMPLES,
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
    format_version=4,
    telltale_files=frozenset({WEIGHTS, SEEN_CLASSES, COMPARER_WEIGHTS, CONV4_WEIGHTS, ENCODER_PROBES}),
    other_files=frozenset({GATE_WEIGHTS, GATE_ARRAYS, ZOOM_WEIGHTS, NONE_EXAMPLES, *TABLE_FILES.values()}),
)


def default_checkpoint(method: str) -> Path:
    return Path("checkpoints", method)


@dataclass(frozen=True)
class EncoderSource:
    encoder: str  # a hub id, or an absolute path
    revision: str | None
    precision: str


class Checkpoint(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A zero-shot one has `prompts` and `head`, and a few-shot one `episodic`."""

    method: str
    settings: dict[str, Any]
    seed: int
    encoder: EncoderSource | None  # none for ready-made features, and for conv4, which the checkpoint holds
    prompts: list[str] | None = None
    head: HeadRecipe | None = None
    episodic: EpisodicRecipe | None = None
    validation: dict[str, Any] | None
    files: dict[str, FileRecord]


def check_same_kind(target: Path, on_episodes: bool) -> None:
    """The zero-shot and the few-shot `relation` share a default folder, and neither outdates the other."""
    with suppress(BundleError):  # absent or damaged
        if bool(CHECKPOINT.read(target, Checkpoint).episodic) != on_episodes:
            raise ZslError(
                f"{target} holds a {'zero' if on_episodes else 'few'}-shot model, which this would replace. "
                f"Give another --output, or --output {target} to replace it."
            )


def write_checkpoint(
    target: Path,
    arrays: dict[str, dict[str, Floats]],
    encoder: Bundle | None,
    options: TrainOptions,
    tables: Sequence[Table] = (),
    **fields: Any,
) -> Checkpoint:
    """`arrays` holds the content of each safetensors file, and `fields` are the rest of the record."""
    if not all(np.isfinite(array).all() for file in arrays.values() for array in file.values()):
        raise ZslError("Training gave non-finite weights. Are the classes' images all the same?")
    source = None
    if encoder:  # where export will find it, and the probes by which export will know it
        origin = encoder.manifest.encoder
        where = origin.name if origin.revision else str(Path(options.encoder or "").resolve())
        source = EncoderSource(where, origin.revision, encoder.manifest.precision)
        arrays = arrays | {ENCODER_PROBES: {"vectors": encoder.arrays(PROBES)["vectors"]}}
    with staged_folder(target, CHECKPOINT) as folder:
        for name, content in arrays.items():
            (folder / name).write_bytes(save(content))
        for table in tables:
            table.save(folder / TABLE_FILES[table.kind])
        record = Checkpoint(seed=options.seed, encoder=source, files=records_of(folder), **fields)
        CHECKPOINT.write(folder, record)
    return record
