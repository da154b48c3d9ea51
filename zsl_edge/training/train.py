"""Trains one method on the seen classes, and writes its checkpoint."""

from dataclasses import asdict, dataclass, replace
from pathlib import Path

import numpy as np
import torch

from zsl_edge.training.checkpoint import (
    CHECKPOINT,
    GATE_WEIGHTS,
    WEIGHTS,
    ZOOM_WEIGHTS,
    write_checkpoint,
)
from zsl_edge.training.core.task import Task
from zsl_edge.training.core.tensors import module_weights, to_array, torch_device
from zsl_edge.training.data import TrainingData, gather_data
from zsl_edge.training.gates import Gate, fit_gate, gate_named
from zsl_edge.training.methods import Model, method_named
from zsl_edge.training.options import NO_GATE, TrainOptions
from zsl_edge.training.prototypes import fit_arrays
from zsl_edge.training.validation.folds import make_folds
from zsl_edge.training.validation.tuning import Calibration, Validation, default_calibration, validate
from zsl_export.staging import check_replaceable
from zsl_runtime.backends.wheels import check_wheels, require_extra
from zsl_runtime.bundle.manifest import (
    FEATURES,
    FEWEST_IMAGES_FOR_A_GATE,
    GATE_ARRAYS,
    HEAD,
    NAMES,
    NONE_EXAMPLES,
    SEEN_CLASSES,
    GateRecipe,
    HeadRecipe,
)
from zsl_runtime.core.errors import DataError, ZslError
from zsl_runtime.core.progress import log, stage
from zsl_runtime.encoders.features import Features
from zsl_runtime.encoders.label_vectors import to_stored
from zsl_runtime.heads.routing import Routing
from zsl_runtime.labels.descriptions import describe
from zsl_runtime.labels.wording import check_prompts

_FEWEST_GATE_IMAGES = 16
# With fewer images, in all or in a class, a head has learned them by heart and its space misleads a gate.
_FEWEST_TO_READ_HEAD, _FEWEST_A_CLASS_TO_READ_HEAD = 1500, 20


@dataclass(frozen=True)
class Trained:
    method: str
    model: Model
    gate: Gate | None
    task: Task
    head: HeadRecipe
    calibration: Calibration
    validation: Validation | None


@torch.no_grad()
def train(method_name: str, options: TrainOptions, target: Path) -> Trained:
    method = method_named(method_name)
    gate_name, routing = options.gate or method.default_gate or NO_GATE, options.routing or Routing.JOINT
    gate_kind = None if gate_name == NO_GATE else gate_named(gate_name)
    if options.zoom and not method.can_zoom:
        raise ZslError(f"{method_name} has no zoom net. --zoom goes with --model ldf.")
    if options.routing and not gate_kind:
        raise ZslError("--routing says how a gate is used, so it needs a --gate.")
    check_wheels()
    check_prompts(options.prompts)
    check_replaceable(target, CHECKPOINT)
    data = gather_data(options, method)
    task, none, arrays = _task(data, method, options), data.none, {}
    if gate_kind:
        task = replace(task, gate_reads=_gate_input(data.images, method, gate_kind))
    if options.zoom:
        require_extra("train", "transformers", purpose="--zoom")
        from zsl_edge.training.zoom.train import with_zoom

        task, none, arrays[ZOOM_WEIGHTS] = with_zoom(task, data, options)
    if none:
        arrays[NONE_EXAMPLES] = {"vectors": none.vectors}

    torch.manual_seed(options.seed)
    folds, names = make_folds(task), None if data.names is None else data.names[: task.shape.seen]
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
    head = _head_recipe(data, task, model, calibration)
    if gate:
        arrays[SEEN_CLASSES]["sizes"] = to_array(torch.bincount(task.targets).float())
        arrays |= {GATE_WEIGHTS: module_weights(gate), GATE_ARRAYS: gate.arrays}
        head = replace(head, gate=_gate_recipe(gate_name, gate, task, calibration))
    write_checkpoint(
        target,
        arrays,
        data.encoder,
        options,
        data.tables,
        method=method_name,
        settings=model.settings,
        prompts=list(options.prompts),
        head=head,
        validation=validation and asdict(validation),
    )
    return Trained(method_name, model, gate, task, head, calibration, validation)


def _gate_input(images: Features, method: type[Model], gate: type[Gate]) -> str:
    """Raises if there are too few images to set a threshold on."""
    sizes = np.bincount(images.targets)
    is_small = sizes < FEWEST_IMAGES_FOR_A_GATE
    if sizes[~is_small].sum() < _FEWEST_GATE_IMAGES or (~is_small).sum() < 2:
        raise DataError(
            f"A gate needs {_FEWEST_GATE_IMAGES} different images or more, in two or more classes of "
            f"at least {FEWEST_IMAGES_FOR_A_GATE}. Add images, or use --gate {NO_GATE}."
        )
    if is_small.any():
        log.info(
            f"Classes with fewer than {FEWEST_IMAGES_FOR_A_GATE} images will often look novel to the gate: "
            f'{is_small.sum():,}, such as "{images.classes[is_small.argmax()].name}".'
        )
    is_plenty = sizes.sum() >= _FEWEST_TO_READ_HEAD and sizes.min() >= _FEWEST_A_CLASS_TO_READ_HEAD
    return HEAD if method.offers_gate_space and gate.can_read_head and is_plenty else FEATURES


def _task(data: TrainingData, method: type[Model], options: TrainOptions) -> Task:
    images, informative = data.images, data.informative_names()
    parts = {table.kind: describe([*images.classes, *data.unseen], [table]) for table in data.tables}
    if data.names is not None and (method.always_reads_names or not parts):
        names = data.names.copy()
        if parts:  # beside a table, an uninformative name is better left out
            names[: len(informative)] *= informative[:, None]
        parts = {NAMES: names, **parts}
    logits = data.encoder.manifest.names if data.encoder else None
    device = torch_device(options.device)
    descriptions = torch.as_tensor(np.hstack(list(parts.values())), device=device)
    return Task(
        features=torch.as_tensor(images.vectors, device=device),
        targets=torch.as_tensor(images.targets, device=device),
        descriptions=descriptions[: len(informative)],
        inputs={kind: part.shape[1] for kind, part in parts.items()},
        informative=torch.as_tensor(informative, device=device),
        name_scale=logits.logit_scale if logits else 0,
        name_bias=logits.logit_bias if logits else 0,
        seed=options.seed,
        unseen=descriptions[len(informative) :],
    )


def _head_recipe(data: TrainingData, task: Task, model: Model, calibration: Calibration) -> HeadRecipe:
    return HeadRecipe(
        setting="CTII" if data.unseen else "CIII",
        seen=to_stored(data.images.classes),
        unseen=to_stored(data.unseen),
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
