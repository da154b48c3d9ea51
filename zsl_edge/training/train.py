"""Trains one method on the seen classes, and writes its checkpoint."""

from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import torch

from zsl_edge.training.checkpoint import (
    CHECKPOINT,
    ENCODER_PROBES,
    WEIGHTS,
    CheckpointRecord,
    EncoderSource,
    write_checkpoint,
)
from zsl_edge.training.material import Material, TrainOptions, gather
from zsl_edge.training.methods import method_named
from zsl_edge.training.model import Model, Task
from zsl_edge.training.prototypes import fit_arrays
from zsl_edge.training.validation import Calibration, Validation, default_calibration, make_folds, validate
from zsl_export.staging import check_replaceable
from zsl_runtime.arrays import Floats
from zsl_runtime.descriptions import describe
from zsl_runtime.errors import ZslError
from zsl_runtime.label_vectors import to_stored
from zsl_runtime.manifest import NAMES, PROBES, SEEN_CLASSES, HeadRecipe
from zsl_runtime.progress import SILENT, Progress
from zsl_runtime.wheels import check_wheels
from zsl_runtime.wording import check_prompts


@dataclass(frozen=True)
class Trained:
    model: Model
    task: Task
    record: CheckpointRecord
    validation: Validation | None


def train(method_name: str, options: TrainOptions, target: Path, progress: Progress = SILENT) -> Trained:
    method = method_named(method_name)
    check_wheels()
    check_prompts(options.prompts)
    check_replaceable(target, CHECKPOINT)
    material = gather(options, method.always_reads_names, progress)
    task = _task(material, method, options.seed)
    torch.manual_seed(options.seed)
    with torch.no_grad():
        folds = make_folds(task)
        validation = validate(method, folds, material.names, progress) if folds else None
        with progress.stage("Training on all seen classes", 1) as advance:
            model = method.fit(task, validation.settings if validation else method.defaults(task.shape))
            advance()
        calibration = validation.calibration if validation else default_calibration(model, task)
        arrays = {
            WEIGHTS: {name: _array(tensor) for name, tensor in model.state_dict().items()},
            SEEN_CLASSES: {"vectors": _array(model.embed_seen(task.descriptions)), **fit_arrays(task)},
        }
    if not all(np.isfinite(array).all() for file in arrays.values() for array in file.values()):
        raise ZslError(
            f"Training {method_name} gave non-finite weights. Are the classes' images all the same?"
        )

    source = None
    if encoder := material.encoder:
        origin = encoder.manifest.encoder
        where = origin.name if origin.revision else str(Path(options.encoder or "").resolve())
        source = EncoderSource(where, origin.revision, encoder.manifest.precision)
        arrays[ENCODER_PROBES] = {"vectors": np.load(encoder.verified(PROBES))["vectors"]}
    record = CheckpointRecord(
        method=method_name,
        settings=model.settings,
        seed=options.seed,
        encoder=source,
        prompts=list(options.prompts),
        head=_recipe(material, task, calibration),
        validation=asdict(validation) if validation else None,
        files={},
    )
    write_checkpoint(target, record, arrays, material.tables)
    return Trained(model, task, record, validation)


def _task(material: Material, method: type[Model], seed: int) -> Task:
    data, telling = material.data, material.telling_names()
    parts = {table.kind: describe(data.classes, [table]) for table in material.tables}
    if material.names is not None and (method.always_reads_names or not parts):
        # Beside a table, a name that tells nothing is better left out.
        parts = {NAMES: material.names * telling[:, None] if parts else material.names, **parts}
    logits = material.encoder.manifest.names if material.encoder else None
    device = "cuda" if torch.cuda.is_available() else "cpu"
    return Task(
        features=torch.as_tensor(data.vectors, device=device),
        targets=torch.as_tensor(data.targets, device=device),
        descriptions=torch.as_tensor(np.hstack(list(parts.values())), device=device),
        inputs={kind: part.shape[1] for kind, part in parts.items()},
        telling=torch.as_tensor(telling, device=device),
        name_scale=logits.logit_scale if logits else 0,
        name_bias=logits.logit_bias if logits else 0,
        seed=seed,
    )


def _recipe(material: Material, task: Task, calibration: Calibration) -> HeadRecipe:
    return HeadRecipe(
        setting="CTII" if material.unseen else "CIII",
        seen=to_stored(material.data.classes),
        unseen=to_stored(material.unseen),
        names_tell=task.names_tell,
        feature_size=task.shape.features,
        inputs=task.inputs,
        seen_scorer="match",
        unseen_scorer="match",
        scale=calibration.scale,
        seen_penalty=calibration.seen_penalty,
    )


def _array(tensor: torch.Tensor) -> Floats:
    return np.ascontiguousarray(tensor.cpu().numpy())
