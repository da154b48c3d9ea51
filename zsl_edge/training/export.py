"""Turns a checkpoint into a bundle."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.numpy
import safetensors.torch
from torch import Tensor, nn

from zsl_edge.training.checkpoint import CHECKPOINT, ENCODER_PROBES, WEIGHTS, CheckpointRecord
from zsl_edge.training.methods import method_named
from zsl_edge.training.model import Model, Shape
from zsl_export.cached_encoders import load_encoder
from zsl_export.options import ExportChanges, ExportOptions, Precision
from zsl_export.staging import check_replaceable
from zsl_export.trained import TrainedHead, export_trained
from zsl_runtime.bundle import Bundle
from zsl_runtime.errors import ZslError
from zsl_runtime.labels import refuse_same_class
from zsl_runtime.manifest import BUNDLE, NAMES, PROBES
from zsl_runtime.progress import SILENT, Progress
from zsl_runtime.wheels import check_wheels
from zsl_runtime.wording import check_prompts

_SAME_ENCODER_COSINE = 0.999


class _ImageHead(nn.Module):
    def __init__(self, model: Model) -> None:
        super().__init__()
        self.model = model

    def forward(self, features: Tensor) -> Tensor:
        return self.model.embed_images(features)


class _ClassHead(_ImageHead):
    def forward(self, descriptions: Tensor) -> Tensor:
        return self.model.embed_classes(descriptions)


def export_checkpoint(
    checkpoint: Path, target: Path, changes: ExportChanges, progress: Progress = SILENT
) -> Bundle:
    check_wheels()
    check_prompts(changes.prompts)
    refuse_same_class(changes.labels)
    check_replaceable(target, BUNDLE)
    record = CHECKPOINT.read(checkpoint, CheckpointRecord)
    files = {name: CHECKPOINT.verified(checkpoint / name, record.files) for name in record.files}
    prompts = list(changes.prompts) or record.prompts
    if NAMES in record.head.inputs and prompts != record.prompts:
        raise ZslError(f"{checkpoint} was trained with another prompt. Give --prompt to `zsl-edge train`.")

    shape = Shape(record.head.feature_size, record.head.inputs, len(record.head.seen))
    model = method_named(record.method)(shape, record.settings)
    model.load_state_dict(safetensors.torch.load_file(files[WEIGHTS]))
    arrays = [path for name, path in files.items() if name not in (WEIGHTS, ENCODER_PROBES)]
    head = TrainedHead(record.method, record.head, prompts, _ImageHead(model), _ClassHead(model), arrays)

    source = record.encoder
    if source is None:
        if changes.encoder or changes.precision:
            raise ZslError(f"{checkpoint} was trained on ready-made features, so it takes no encoder.")
        return export_trained(target, None, head, changes.labels, progress)

    options = ExportOptions(
        source.encoder, changes.precision or Precision(source.precision), revision=source.revision
    )
    if changes.encoder and changes.encoder != source.encoder:
        options = replace(options, encoder=changes.encoder, revision=None)
    elif not source.revision and not Path(source.encoder).is_dir():
        raise ZslError(
            f"{checkpoint} needs the encoder that was in {source.encoder}. Point to it with --encoder."
        )
    trained_on = safetensors.numpy.load_file(files[ENCODER_PROBES])["vectors"]

    def assemble(encoder: Bundle) -> Bundle:
        found = np.load(encoder.verified(PROBES))["vectors"]
        if found.shape != trained_on.shape or np.sum(found * trained_on, axis=1).min() < _SAME_ENCODER_COSINE:
            raise ZslError(f"{options.encoder} is not the encoder that {checkpoint} was trained on.")
        return export_trained(target, encoder, head, changes.labels, progress)

    return load_encoder(options, assemble, progress)
