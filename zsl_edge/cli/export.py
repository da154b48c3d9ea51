"""`zsl-edge export`."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import permutations
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from zsl_edge.api.bundles import DEFAULT_BUNDLE, PRETRAINED, describe_thresholds, describe_training
from zsl_edge.cli.options import EncoderPrecision, reworded, taking
from zsl_edge.cli.terminal import counted, flags, say
from zsl_edge.data.examples import ExamplePhotos, with_legible_names
from zsl_edge.training.options import CONV4, MODELS, check_choice
from zsl_export.options import DEFAULT_ENCODER, ExportChanges, ExportOptions, Precision, Target, choose_target
from zsl_runtime.backends.choice import open_on_gpu
from zsl_runtime.backends.devices import CPU, TENSORRT, Device
from zsl_runtime.backends.wheels import require_extra
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import BUNDLE, NONE_EXAMPLES
from zsl_runtime.core.declarations import Option, respelt
from zsl_runtime.core.errors import BundleError, DeviceError, LabelError, ZslError
from zsl_runtime.core.progress import log
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.label_vectors import NO_LABELS, default_labels, example_labels
from zsl_runtime.labels.gather import gather_labels
from zsl_runtime.labels.label import NONE_LABEL, Label, with_missing, without
from zsl_runtime.pipeline.options import MODEL, OUTPUT, Options

if TYPE_CHECKING:
    from zsl_export.portable.folder import Portable

EXAMPLES = """Examples:

zsl-edge export

zsl-edge export --classes labels.txt --output ./for-device

zsl-edge export --examples ./few

zsl-edge export --bundle ./zsl-model --examples ./new

zsl-edge export --target tensorrt

zsl-edge export --classes labels.txt --portable ./portable

zsl-edge export --checkpoint ./my-checkpoint
"""

_METHOD_WITHOUT_TRAINING = "devise"
_TRAINED = "After training"
_NAMES_SHOWN = 10


def export(
    *,
    output: Annotated[
        Path | None, Option(OUTPUT, "FOLDER"), f"Where the bundle goes. By default ./{DEFAULT_BUNDLE}."
    ] = None,
    portable: Annotated[
        Path | None,
        Option(OUTPUT, "FOLDER"),
        "Write one ONNX graph from pixels to the label, for Triton or C++. A bundle then needs `output`.",
    ] = None,
    options: Annotated[
        Options, taking("classes", "labels", "prompts", "examples", "threshold", "min_confidence", "fast")
    ],
    bundle: Annotated[
        str | None,
        reworded("bundle", MODEL),
        f'A bundle to start from, so as to add `examples` to it offline. Or "{PRETRAINED}".',
    ] = None,
    model: Annotated[
        str | None,
        Option(_TRAINED, "METHOD"),
        f"Whose checkpoint in ./checkpoints, if there are several: {', '.join(MODELS)}. "
        f"{_METHOD_WITHOUT_TRAINING} also works without one.",
    ] = None,
    checkpoint: Annotated[
        Path | None, Option(_TRAINED, "FOLDER"), "What train wrote, if it lies elsewhere."
    ] = None,
    encoder: Annotated[
        str | None,
        reworded("encoder", MODEL),
        "A Hugging Face model or a local folder. By default the checkpoint's, else SigLIP 2.",
    ] = None,
    target: Annotated[
        Target,
        Option(MODEL, "NAME"),
        "What will run it: cpu, cuda, tensorrt, or auto for this machine's best. Exporting needs no GPU.",
    ] = Target.AUTO,
    precision: EncoderPrecision = None,
) -> None:
    """Write a bundle: a folder that classifies offline, here or on another machine.

    It holds what train learnt, if there is a checkpoint, and otherwise the pretrained model.

    With --classes, --label or --examples, its labels are fixed and it shrinks to about 100 MB.

    With --bundle it starts from that bundle, and keeps all of its labels and examples.

    --threshold and --min-confidence become its defaults.
    """
    baked = gather_labels(options.labels, options.classes)
    photos = ExamplePhotos(options.examples, baked)
    old = None if bundle in (None, PRETRAINED) else Bundle.open(Path(str(bundle)))
    output = output or (None if portable else DEFAULT_BUNDLE)
    if portable:
        _check_portable(portable, precision, [output, old.folder if old else None])
    if bundle:
        _refuse_beside_bundle(model=model, checkpoint=checkpoint)
    if old:
        _refuse_beside_bundle(fast=options.fast, prompts=options.prompts, target=target is not Target.AUTO)
        if output:  # else they are for the portable graph
            _refuse_beside_bundle(encoder=encoder, precision=precision)
    elif portable and target in (Target.AUTO, Target.CPU) and not precision:
        precision, target = Precision.FP32, Target.CPU
    target = Target(old.manifest.target) if old else choose_target(target, precision)
    source = None if bundle else _choose_checkpoint(model, checkpoint)
    if portable and not (baked or photos.classes or source or (old and default_labels(old))):
        raise LabelError(f"A portable graph holds its labels. {NO_LABELS}")
    if not (bundle or model or checkpoint or encoder) and (DEFAULT_BUNDLE / BUNDLE.record_name).exists():
        _point_out_default_bundle(source, output, [] if baked else photos.classes)
    if encoder == CONV4 and source is None:
        raise ZslError(f"{CONV4} must be trained first:\n  zsl-edge train --encoder {CONV4} --data ./seen")
    if not (old or source):
        baked = with_legible_names(baked, photos.classes)
    elif old and baked and not old.manifest.head:
        baked = with_legible_names(baked, with_missing(example_labels(old), photos.classes))
    choices = (
        precision,
        baked,
        options.prompts,
        target,
        options.fast,
        options.threshold,
        options.min_confidence,
    )

    def write(folder: Path) -> Bundle:
        if old:
            from zsl_export.from_bundle import export_bundle

            return export_bundle(old, folder, ExportChanges(encoder, *choices))
        if source:
            require_extra("train", "torch", "onnxscript", purpose="Exporting a checkpoint")
            from zsl_edge.training.export import export_checkpoint

            return export_checkpoint(source, folder, ExportChanges(encoder, *choices))
        from zsl_export.exporter import export_untrained  # onnx and the hub client load slowly

        return export_untrained(folder, ExportOptions(encoder or DEFAULT_ENCODER, *choices))

    def write_with_examples(folder: Path) -> Bundle:
        from zsl_export.baked_examples import export_with_examples

        if options.examples:
            written = export_with_examples(folder, write, lambda plain: photos.embed(Embedder(plain)), old)
        else:
            written = write(folder)
        if output:
            say(*_account(output, written, source, old))
            _try_on_gpu(written)
        return written

    if portable:
        from zsl_export.portable.folder import export_portable

        made = export_portable(
            portable, lambda scratch: write_with_examples(output or scratch), precision, encoder
        )
        say(*_account_of_portable(portable, made))
    elif output:
        write_with_examples(output)


def _check_portable(folder: Path, precision: Precision | None, bundles: Sequence[Path | None]) -> None:
    if precision is Precision.INT8:
        raise ZslError("A portable graph is in fp32 or fp16, since int8 needs ONNX Runtime's own operators.")
    for bundle in filter(None, bundles):
        if any(
            one.resolve().is_relative_to(other.resolve()) for one, other in permutations((folder, bundle))
        ):
            raise ZslError(f"{folder} and the bundle {bundle} must lie apart. Choose another --portable.")


def _refuse_beside_bundle(**given: object) -> None:
    if name := next((name for name, value in given.items() if value), None):
        raise ZslError(f"`bundle` settles the model, so `{name}` cannot go with it. Leave one of them out.")


def _point_out_default_bundle(checkpoint: Path | None, output: Path | None, classes: Sequence[Label]) -> None:
    """The other commands use ./zsl-model unasked, so one may take export to add to it.

    That is nearly certain if all its labels are `classes` of examples, and they are all new.
    """
    start = checkpoint or "the pretrained model"
    with suppress(BundleError):  # a damaged one is there to be replaced
        had = example_labels(Bundle.open(DEFAULT_BUNDLE))
        replaces_it = output and output.resolve() == DEFAULT_BUNDLE.resolve()
        if replaces_it and had and classes and without(had, classes) == had:
            raise ZslError(
                f"{output} has examples of other classes, which would be lost. To add to them, give "
                f"--bundle {output}. To start again, delete it or choose another --output."
            )
    log.info(
        f"Starting from {start}{'' if checkpoint else ', which is downloaded unless it is cached'}. "
        f"To start from ./{DEFAULT_BUNDLE} instead, offline, give --bundle {DEFAULT_BUNDLE}."
    )


def _try_on_gpu(bundle: Bundle) -> None:
    """Builds the engine ahead. The bundle is good whatever happens: it may be meant for another machine."""
    target = bundle.manifest.target
    if target == CPU or not bundle.manifest.image:
        return
    try:
        if not Device().gpu():
            builds = " The first run on a GPU builds its engine." if target == TENSORRT else ""
            say(f"There is no GPU here to try it on.{builds}")
            return
        checked = open_on_gpu(bundle, Device(target))
        say(f"It reproduces its probes on {checked} (cosine {checked.cosine:.5f}).")
    except DeviceError as error:
        say(respelt(f"It does not run with {target} on this machine: {error}.", flags), style="yellow")


def _choose_checkpoint(model: str | None, checkpoint: Path | None) -> Path | None:
    from zsl_edge.training.checkpoint import CHECKPOINT, Checkpoint, default_checkpoint

    if model:
        check_choice("method", model, MODELS)
    if checkpoint is None:
        trained = [name for name in ([model] if model else MODELS) if default_checkpoint(name).exists()]
        if not trained:
            if model in (None, _METHOD_WITHOUT_TRAINING):
                return None
            raise ZslError(
                f"{model} has no checkpoint. Train it:\n  zsl-edge train --model {model} --data ./seen"
            )
        if len(trained) > 1:
            raise ZslError(f"There are checkpoints of {' and '.join(trained)}. Choose one with --model.")
        checkpoint = default_checkpoint(trained[0])
    method = CHECKPOINT.read(checkpoint, Checkpoint).method
    if model and model != method:
        raise ZslError(f"{checkpoint} is a checkpoint of {method}, not of {model}.")
    return checkpoint


def _account_of_portable(folder: Path, made: "Portable") -> list[str]:
    manifest, recipe = made.manifest, made.recipe
    details = [manifest.encoder.name, made.precision.value, counted(made.label_count, "label")]
    details += [describe_training(manifest), describe_thresholds(manifest)]
    fitted = "squashed to" if recipe.shortest_edge is None else "cropped at the centre to"
    return [
        f"Wrote {folder} ({made.size_bytes / 1e6:,.0f} MB): {', '.join(filter(None, details))}.",
        f"Its model.onnx takes RGB pixels, {fitted} {recipe.width} x {recipe.height} ({recipe.resample}, "
        "antialiased), and gives scores, fits and label.",
        "Not in the graph: decoding and resizing, a row's reason, --multi-label, --motion and --fast.",
    ]


def _account(output: Path, bundle: Bundle, checkpoint: Path | None, old: Bundle | None) -> list[str]:
    manifest = bundle.manifest
    megabytes = sum(record.size_bytes for record in manifest.files.values()) / 1e6
    labels = default_labels(bundle)
    takes = f"{counted(len(labels), 'label')} baked in" if manifest.labels else "takes new labels"
    if manifest.examples:
        takes += f", with examples of {len(manifest.examples):,}"
    if NONE_EXAMPLES in manifest.files:
        takes += f", with {NONE_LABEL} examples"
    fast = "fast, " if manifest.was_exported_fast else ""
    lines = [
        f"Wrote {output} ({megabytes:,.0f} MB): {manifest.encoder.name}, "
        f"{manifest.precision} for {manifest.target}, {fast}{takes}."
    ]
    if old:
        added = [label.name for label in without(labels, default_labels(old))]
        shown = ", ".join(added[:_NAMES_SHOWN]) + (", ..." if added[_NAMES_SHOWN:] else "")
        gain = f"gained {counted(len(added), 'label')}: {shown}" if added else "has no new label"
        lines.append(f"It started from {old.folder}, and {gain}.")
    elif training := describe_training(manifest):
        lines.append(f"It holds {checkpoint}: {training}.")
    else:
        lines.append("It holds the pretrained model, which needs no training.")
    if defaults := describe_thresholds(manifest):
        lines.append(f"Its defaults: {defaults}.")
    if manifest.episodic:
        lines.append("It knows a label only by its --examples.")
    return lines
