"""Turns a checkpoint into a bundle."""

from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from zsl_edge.training.checkpoint import (
    CHECKPOINT,
    COMPARER_WEIGHTS,
    CONV4_WEIGHTS,
    ENCODER_PROBES,
    GATE_WEIGHTS,
    WEIGHTS,
    ZOOM_WEIGHTS,
    Checkpoint,
    EncoderSource,
)
from zsl_edge.training.core.task import Shape
from zsl_edge.training.episodic.conv4 import Conv4, image_recipe
from zsl_edge.training.episodic.network import EpisodicHead
from zsl_edge.training.gates import gate_named
from zsl_edge.training.methods import Model, method_named
from zsl_edge.training.options import CONV4, ImageKind
from zsl_export.cached_encoders import cached_bundle, with_windows
from zsl_export.exporter import bare_manifest
from zsl_export.graphs.from_torch import Graphs
from zsl_export.model_files import ModelFiles
from zsl_export.options import ExportChanges, ExportOptions, Precision, Target
from zsl_export.staging import check_replaceable
from zsl_export.synthetic import are_of_one_encoder
from zsl_export.trained import TrainedHead, export_trained, module_as_encoder
from zsl_runtime.backends.wheels import check_wheels, require_extra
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
    EncoderOrigin,
    HeadRecipe,
)
from zsl_runtime.core.errors import ZslError
from zsl_runtime.heads.trained import check_trained_prompts
from zsl_runtime.labels.label import refuse_same_class
from zsl_runtime.labels.wording import check_prompts

Files = Mapping[str, Path]


@torch.no_grad()
def export_checkpoint(checkpoint: Path, target: Path, changes: ExportChanges) -> Bundle:
    check_wheels()
    check_prompts(changes.prompts)
    refuse_same_class(changes.labels)
    check_replaceable(target, BUNDLE)
    record = CHECKPOINT.read(checkpoint, Checkpoint)
    files = {name: CHECKPOINT.verified(checkpoint / name, record.files) for name in record.files}
    prompts, arrays = record.prompts or [], [files[name] for name in files.keys() & BUNDLE.other_files]
    if record.head:
        check_trained_prompts(checkpoint, record.head, prompts, changes.prompts)
        graphs = _zero_shot_graphs(record, record.head, files)
    elif changes.prompts:
        raise ZslError(f"{checkpoint} reads only examples, so --prompt does not apply.")
    else:
        network = load_episodic(record, files[COMPARER_WEIGHTS])
        graphs = _head_graphs(network, network.size, network.size, network.comparer.compare)
    recipe = record.head or record.episodic
    assert recipe
    head = TrainedHead(record.method, recipe, list(changes.prompts) or prompts, graphs, arrays)
    with _encoder(checkpoint, record, files, changes) as encoder:
        return export_trained(target, encoder, head, changes)


def _encoder(
    checkpoint: Path, record: Checkpoint, files: Files, changes: ExportChanges
) -> AbstractContextManager[Bundle]:
    if CONV4_WEIGHTS in files:
        if (
            changes.encoder not in (None, CONV4)
            or changes.precision not in (None, Precision.FP32)
            or changes.fast
        ):
            raise ZslError(
                f"{checkpoint} holds its encoder, {CONV4}, which runs only in fp32 and without --fast."
            )
        kind = ImageKind(record.settings["images"])
        network = Conv4(kind).eval()
        network.load_state_dict(load_file(files[CONV4_WEIGHTS]))
        return module_as_encoder(network, bare_manifest(EncoderOrigin(CONV4, None), image_recipe(kind)))
    if record.encoder is None:
        if changes.encoder or changes.precision or changes.fast:
            raise ZslError(f"{checkpoint} was trained on ready-made features, so it takes no encoder.")
        return nullcontext(
            Bundle(checkpoint, bare_manifest(EncoderOrigin("ready-made features", None), None))
        )

    options = _encoder_options(checkpoint, record.encoder, changes)
    encoder = cached_bundle(options)
    found = encoder.arrays(PROBES)["vectors"]
    trained_on = load_file(files[ENCODER_PROBES])["vectors"].numpy()
    if not are_of_one_encoder(found, trained_on):
        raise ZslError(f"{options.encoder} is not the encoder that {checkpoint} was trained on.")
    if ZOOM_WEIGHTS not in files:
        return nullcontext(with_windows(encoder))
    require_extra("train", "transformers", purpose="Exporting a zoom net")
    from zsl_edge.training.zoom.network import load_zoomed

    zoomed = load_zoomed(ModelFiles(options.encoder, options.revision), files[ZOOM_WEIGHTS])
    return module_as_encoder(zoomed, encoder.manifest)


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


def load_episodic(record: Checkpoint, weights: Path) -> EpisodicHead:
    reads = record.settings["feature_size"] if record.encoder else ImageKind(record.settings["images"])
    network = EpisodicHead(record.method, reads)
    network.load_state_dict(load_file(weights))
    return network.eval()


def _zero_shot_graphs(record: Checkpoint, recipe: HeadRecipe, files: Files) -> Graphs:
    scales, gate_reads = 2 if ZOOM_WEIGHTS in files else 1, recipe.gate.reads if recipe.gate else None
    shape = Shape(recipe.feature_size, recipe.inputs, len(recipe.seen), scales, gate_reads)
    model = method_named(record.method)(shape, record.settings)
    model.load_state_dict(load_file(files[WEIGHTS]))
    has_pairs = PAIR in (recipe.seen_scorer, recipe.unseen_scorer)
    graphs = _head_graphs(model, shape.features, shape.description, model.compare if has_pairs else None)
    if recipe.gate:
        gate = gate_named(recipe.gate.name)(model)
        gate.load_state_dict(load_file(files[GATE_WEIGHTS]))
        features = torch.ones(2, shape.features)
        graphs[GATE_GRAPH] = gate, features if gate_reads == FEATURES else model.embed_images(features)
    return graphs


def _head_graphs(
    head: Model | EpisodicHead,
    image_size: int,
    class_size: int,
    compare: Callable[[Tensor, Tensor], Tensor] | None,
) -> Graphs:
    images, classes = torch.ones(2, image_size), torch.ones(2, class_size)
    graphs: Graphs = {
        IMAGE_HEAD_GRAPH: (_Function(head, head.embed_images), images),
        CLASS_HEAD_GRAPH: (_Function(head, head.embed_classes), classes),
    }
    if compare:
        left, right = head.embed_images(images), head.embed_classes(classes)
        cut = left.shape[1]
        pair = _Function(head, lambda pairs: compare(pairs[:, :cut], pairs[:, cut:]))
        graphs[PAIR_GRAPH] = pair, torch.cat([left, right], dim=1)
    return graphs


class _Function(nn.Module):
    """A function of a model's weights, as a module for export."""

    def __init__(self, model: nn.Module, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.model, self.function = model, function

    def forward(self, inputs: Tensor) -> Tensor:
        return self.function(inputs)
