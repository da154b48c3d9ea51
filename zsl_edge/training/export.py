"""Turns a checkpoint into a bundle."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.numpy
import safetensors.torch
import torch
from torch import nn

from zsl_edge.training.checkpoint import (
    CHECKPOINT,
    COMPARER_WEIGHTS,
    CONV4_WEIGHTS,
    ENCODER_PROBES,
    GATE_WEIGHTS,
    WEIGHTS,
    ZOOM_WEIGHTS,
    AnyRecord,
    CheckpointRecord,
    EncoderSource,
    EpisodicRecord,
)
from zsl_edge.training.core.task import MethodGraph, Shape
from zsl_edge.training.episodic import CONV4
from zsl_edge.training.episodic.graphs import conv4_bundle, head_graphs
from zsl_edge.training.gates import gate_named
from zsl_edge.training.methods import method_named
from zsl_export.cached_encoders import cached_bundle
from zsl_export.model_files import ModelFiles
from zsl_export.options import ExportChanges, ExportOptions, Precision, Target
from zsl_export.staging import check_replaceable
from zsl_export.trained import FewShotHead, TrainedHead, export_episodic, export_trained
from zsl_runtime.backends.wheels import check_wheels, require_train_extra
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import (
    BUNDLE,
    CLASS_HEAD_GRAPH,
    FEATURES,
    GATE_GRAPH,
    IMAGE_HEAD_GRAPH,
    PAIR,
    PAIR_GRAPH,
    PROBES,
)
from zsl_runtime.core.errors import ZslError
from zsl_runtime.heads.trained import check_trained_prompts
from zsl_runtime.labels.label import refuse_same_class
from zsl_runtime.labels.wording import check_prompts

_SAME_ENCODER_COSINE = 0.999


def export_checkpoint(checkpoint: Path, target: Path, changes: ExportChanges) -> Bundle:
    check_wheels()
    check_prompts(changes.prompts)
    refuse_same_class(changes.labels)
    check_replaceable(target, BUNDLE)
    if CHECKPOINT.read(checkpoint, AnyRecord).episodic:
        return _export_episodic(checkpoint, target, changes)
    record = CHECKPOINT.read(checkpoint, CheckpointRecord)
    files = {name: CHECKPOINT.verified(checkpoint / name, record.files) for name in record.files}
    check_trained_prompts(checkpoint, record.head, record.prompts, changes.prompts)
    arrays = [path for name, path in files.items() if name in BUNDLE.other_files]
    prompts = list(changes.prompts) or record.prompts
    head = TrainedHead(record.method, record.head, prompts, _graphs(record, files), changes.target, arrays)

    source = record.encoder
    if source is None:
        if changes.encoder or changes.precision or changes.fast:
            raise ZslError(f"{checkpoint} was trained on ready-made features, so it takes no encoder.")
        return export_trained(target, None, head, changes.labels)

    options = _encoder_options(checkpoint, source, changes)
    encoder = cached_bundle(options)
    _check_same_encoder(encoder, options, files[ENCODER_PROBES])
    if ZOOM_WEIGHTS not in files:
        return export_trained(target, encoder, head, changes.labels)
    require_train_extra("Exporting a zoom net", "transformers")
    from zsl_edge.training.zoomed_bundle import load_zoomed, zoomed_bundle

    module = load_zoomed(ModelFiles(options.encoder, options.revision), files[ZOOM_WEIGHTS])
    with zoomed_bundle(encoder, module) as zoomed:
        return export_trained(target, zoomed, head, changes.labels)


def _export_episodic(checkpoint: Path, target: Path, changes: ExportChanges) -> Bundle:
    if changes.prompts:
        raise ZslError(f"{checkpoint} reads only examples, so --prompt does not apply.")
    record = CHECKPOINT.read(checkpoint, EpisodicRecord)
    files = {name: CHECKPOINT.verified(checkpoint / name, record.files) for name in record.files}
    graphs = head_graphs(record, files[COMPARER_WEIGHTS])
    head = FewShotHead(record.method, record.episodic, graphs, changes.target)
    if record.encoder is None:
        if (
            changes.encoder not in (None, CONV4)
            or changes.precision not in (None, Precision.FP32)
            or changes.fast
        ):
            raise ZslError(
                f"{checkpoint} holds its own encoder, {CONV4}, which runs only in fp32 and without --fast."
            )
        with conv4_bundle(record, files[CONV4_WEIGHTS]) as conv4:
            return export_episodic(target, conv4, head, changes.labels)
    options = _encoder_options(checkpoint, record.encoder, changes)
    encoder = cached_bundle(options)
    _check_same_encoder(encoder, options, files[ENCODER_PROBES])
    return export_episodic(target, encoder, head, changes.labels)


def _encoder_options(checkpoint: Path, source: EncoderSource, changes: ExportChanges) -> ExportOptions:
    # The precision of training carries over only from CPU to CPU. A head works on any.
    kept = changes.target is Target.CPU and source.precision != Precision.FP16
    precision = changes.precision or (Precision(source.precision) if kept else None)
    options = ExportOptions(
        source.encoder, precision, revision=source.revision, target=changes.target, fast=changes.fast
    )
    if changes.encoder and changes.encoder != source.encoder:
        options = replace(options, encoder=changes.encoder, revision=None)
    elif not source.revision and not Path(source.encoder).is_dir():
        raise ZslError(
            f"{checkpoint} needs the encoder that was in {source.encoder}. Point to it with --encoder."
        )
    return options


def _check_same_encoder(encoder: Bundle, options: ExportOptions, probes: Path) -> None:
    found, trained_on = (
        np.load(encoder.verified(PROBES))["vectors"],
        safetensors.numpy.load_file(probes)["vectors"],
    )
    if found.shape != trained_on.shape or np.sum(found * trained_on, axis=1).min() < _SAME_ENCODER_COSINE:
        raise ZslError(f"{options.encoder} is not the encoder that {probes.parent} was trained on.")


def _graphs(record: CheckpointRecord, files: Mapping[str, Path]) -> dict[str, tuple[nn.Module, int]]:
    recipe, scales = record.head, 2 if ZOOM_WEIGHTS in files else 1
    shape = Shape(
        recipe.feature_size,
        recipe.inputs,
        len(recipe.seen),
        scales,
        recipe.gate.reads if recipe.gate else None,
    )
    method = method_named(record.method)
    model = method(shape, record.settings)
    model.load_state_dict(safetensors.torch.load_file(files[WEIGHTS]))
    graphs: dict[str, tuple[nn.Module, int]] = {
        IMAGE_HEAD_GRAPH: (MethodGraph(model, method.embed_images), shape.features),
        CLASS_HEAD_GRAPH: (MethodGraph(model, method.embed_classes), shape.description),
    }
    image_size, class_size = (module(torch.ones(1, size)).shape[1] for module, size in graphs.values())
    if PAIR in (recipe.seen_scorer, recipe.unseen_scorer):
        pair = MethodGraph(
            model, lambda model, pairs: model.compare(pairs[:, :image_size], pairs[:, image_size:])
        )
        graphs[PAIR_GRAPH] = (pair, image_size + class_size)
    if recipe.gate:
        gate = gate_named(recipe.gate.name)(model)
        gate.load_state_dict(safetensors.torch.load_file(files[GATE_WEIGHTS]))
        graphs[GATE_GRAPH] = (gate, shape.features if recipe.gate.reads == FEATURES else image_size)
    return graphs
