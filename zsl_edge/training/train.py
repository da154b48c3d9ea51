"""Trains one method on the seen classes, and writes its checkpoint."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch

from zsl_edge.training.checkpoint import (
    CHECKPOINT,
    ENCODER_PROBES,
    GATE_WEIGHTS,
    WEIGHTS,
    ZOOM_WEIGHTS,
    CheckpointRecord,
    check_finite_weights,
    encoder_source,
    write_checkpoint,
)
from zsl_edge.training.core.task import Model, Task, module_weights, to_array, torch_device
from zsl_edge.training.data import Material, TrainOptions, gather
from zsl_edge.training.gate import Gate
from zsl_edge.training.gates import NO_GATE, check_gate, gate_named
from zsl_edge.training.methods import method_named
from zsl_edge.training.prototypes import fit_arrays
from zsl_edge.training.validation.calibration import Calibration, Validation, default_calibration, validate
from zsl_edge.training.validation.folds import make_folds
from zsl_edge.training.validation.gate_calibration import fit_gate
from zsl_export.staging import check_replaceable
from zsl_runtime.backends.wheels import check_wheels, require_train_extra
from zsl_runtime.bundle.manifest import (
    FEATURES,
    FEWEST_IMAGES_FOR_A_GATE,
    GATE_ARRAYS,
    HEAD,
    NAMES,
    SEEN_CLASSES,
    GateRecipe,
    HeadRecipe,
)
from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.errors import DataError, ZslError
from zsl_runtime.core.progress import log, stage
from zsl_runtime.encoders.label_vectors import to_stored
from zsl_runtime.heads.routing import Routing
from zsl_runtime.labels.descriptions import describe
from zsl_runtime.labels.wording import check_prompts

_FEWEST_GATE_IMAGES = 16
# With fewer images, in all or in a class, a head has learned them by heart and its space misleads a gate.
_FEWEST_TO_READ_HEAD, _FEWEST_A_CLASS_TO_READ_HEAD = 1500, 20


@dataclass(frozen=True)
class Trained:
    model: Model
    gate: Gate | None
    task: Task
    record: CheckpointRecord
    calibration: Calibration
    validation: Validation | None


@torch.no_grad()
def train(method_name: str, options: TrainOptions, target: Path) -> Trained:
    method = method_named(method_name)
    gate_name = _choose_gate(method_name, method, options)
    check_wheels()
    check_prompts(options.prompts)
    check_replaceable(target, CHECKPOINT)
    material = gather(options, method)
    gate_kind, routing = gate_named(gate_name) if gate_name else None, options.routing or Routing.JOINT
    task = _task(material, method, options)
    if gate_kind:
        task = replace(task, gate_reads=_gate_input(material, method, gate_kind))
    arrays = {}
    if options.zoom:
        task, arrays[ZOOM_WEIGHTS] = _with_zoom(material, task, options)

    torch.manual_seed(options.seed)
    folds, names = make_folds(task), None if material.names is None else material.names[: task.shape.seen]
    validation = validate(method, gate_kind, routing, folds, names) if folds else None
    with stage("Training on all seen classes", 1) as advance:
        model = method.fit(task, validation.settings if validation else method.defaults(task.shape))
        gate = fit_gate(gate_kind, task, model) if gate_kind else None
        advance()
    calibration = (
        validation.calibration if validation else default_calibration(model, gate_kind, routing, task)
    )
    arrays[WEIGHTS] = module_weights(model)
    arrays[SEEN_CLASSES] = {"vectors": to_array(model.embed_seen(task.descriptions)), **fit_arrays(task)}
    if gate:
        arrays[SEEN_CLASSES]["sizes"] = to_array(torch.bincount(task.targets).float())
        arrays |= {GATE_WEIGHTS: module_weights(gate), GATE_ARRAYS: gate.arrays}
    check_finite_weights(method_name, arrays)

    source = None
    if material.encoder:
        source, arrays[ENCODER_PROBES] = encoder_source(material.encoder, options.encoder)
    head = _recipe(material, task, model, calibration)
    record = CheckpointRecord(
        method=method_name,
        settings=model.settings,
        seed=options.seed,
        encoder=source,
        prompts=list(options.prompts),
        head=replace(head, gate=_gate_recipe(gate_name, gate, task, calibration))
        if gate and gate_name
        else head,
        validation=asdict(validation) if validation else None,
        files={},
    )
    write_checkpoint(target, record, arrays, material.tables)
    return Trained(model, gate, task, record, calibration, validation)


def _choose_gate(method_name: str, method: type[Model], options: TrainOptions) -> str | None:
    if options.zoom and not method.can_zoom:
        raise ZslError(f"{method_name} has no zoom net. --zoom goes with --model ldf.")
    name = options.gate or method.default_gate or NO_GATE
    check_gate(name)
    if options.routing and name == NO_GATE:
        raise ZslError("--routing says how a gate is used, so it needs a --gate.")
    return None if name == NO_GATE else name


def _gate_input(material: Material, method: type[Model], gate: type[Gate]) -> str:
    """Raises if there are too few images to set a threshold on."""
    sizes = np.bincount(material.data.targets)
    is_small = sizes < FEWEST_IMAGES_FOR_A_GATE
    if sizes[~is_small].sum() < _FEWEST_GATE_IMAGES or (~is_small).sum() < 2:
        raise DataError(
            f"A gate needs {_FEWEST_GATE_IMAGES} different images or more, in two or more classes of "
            f"at least {FEWEST_IMAGES_FOR_A_GATE}. Add images, or use --gate {NO_GATE}."
        )
    if is_small.any():
        log.info(
            f"Classes with fewer than {FEWEST_IMAGES_FOR_A_GATE} images will often look novel to the gate: "
            f'{is_small.sum():,}, such as "{material.data.classes[is_small.argmax()].name}".'
        )
    is_plenty = sizes.sum() >= _FEWEST_TO_READ_HEAD and sizes.min() >= _FEWEST_A_CLASS_TO_READ_HEAD
    return HEAD if method.offers_gate_space and gate.can_read_head and is_plenty else FEATURES


def _task(material: Material, method: type[Model], options: TrainOptions) -> Task:
    data, telling = material.data, material.telling_names()
    parts = {table.kind: describe([*data.classes, *material.unseen], [table]) for table in material.tables}
    if material.names is not None and (method.always_reads_names or not parts):
        names = material.names.copy()
        if parts:  # beside a table, a name that tells nothing is better left out
            names[: len(telling)] *= telling[:, None]
        parts = {NAMES: names, **parts}
    logits = material.encoder.manifest.names if material.encoder else None
    device = torch_device(options.device)
    descriptions = torch.as_tensor(np.hstack(list(parts.values())), device=device)
    return Task(
        features=torch.as_tensor(data.vectors, device=device),
        targets=torch.as_tensor(data.targets, device=device),
        descriptions=descriptions[: len(telling)],
        inputs={kind: part.shape[1] for kind, part in parts.items()},
        telling=torch.as_tensor(telling, device=device),
        name_scale=logits.logit_scale if logits else 0,
        name_bias=logits.logit_bias if logits else 0,
        seed=options.seed,
        unseen=descriptions[len(telling) :],
    )


def _with_zoom(material: Material, task: Task, options: TrainOptions) -> tuple[Task, dict[str, Floats]]:
    """The task with both scales' features, and the zoom net's weights."""
    require_train_extra("--zoom", "transformers")
    from zsl_edge.training.zoom.train import zoomed_features

    assert material.encoder and material.data.paths and options.encoder
    features, zoom = zoomed_features(
        options.encoder, material.encoder, material.data.paths, task, options.device
    )
    return replace(task, features=features, scales=2), module_weights(zoom)


def _recipe(material: Material, task: Task, model: Model, calibration: Calibration) -> HeadRecipe:
    return HeadRecipe(
        setting="CTII" if material.unseen else "CIII",
        seen=to_stored(material.data.classes),
        unseen=to_stored(material.unseen),
        names_tell=task.names_tell,
        feature_size=task.shape.features,
        inputs=task.inputs,
        seen_scorer=model.seen_scorer,
        unseen_scorer=model.unseen_scorer,
        scale=calibration.scale,
        seen_penalty=calibration.seen_penalty,
    )


def _gate_recipe(name: str, gate: Gate, task: Task, calibration: Calibration) -> GateRecipe:
    assert calibration.gate and task.gate_reads
    return GateRecipe(
        name=name,
        reads=task.gate_reads,
        detector=gate.detector,
        slope=calibration.gate.slope,
        threshold=calibration.gate.threshold,
        unknown_threshold=calibration.gate.unknown_threshold,
        routing=calibration.routing.value,
        weight=calibration.gate_weight,
    )
