"""`zsl-edge export`."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import permutations
from pathlib import Path
from typing import Annotated

from zsl_edge.api.bundles import DEFAULT_BUNDLE, PRETRAINED
from zsl_edge.cli.export_summary import describe_export, describe_portable, try_on_gpu
from zsl_edge.cli.options import EncoderPrecision, reworded, taking
from zsl_edge.cli.terminal import say
from zsl_edge.data.examples import ExamplePhotos, with_legible_names
from zsl_edge.training.options import CONV4, MODELS, check_choice
from zsl_export.options import DEFAULT_ENCODER, ExportChanges, ExportOptions, Precision, Target, choose_target
from zsl_runtime.backends.wheels import require_extra
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import BUNDLE
from zsl_runtime.core.declarations import Option
from zsl_runtime.core.display import counted
from zsl_runtime.core.errors import BundleError, LabelError, ZslError
from zsl_runtime.core.progress import log
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.label_vectors import NO_LABELS, default_labels, example_labels
from zsl_runtime.labels.gather import gather_labels
from zsl_runtime.labels.label import Label, with_missing, without
from zsl_runtime.pipeline.options import MODEL, OUTPUT, Options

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
    if bundle:
        _refuse_beside_bundle(model=model, checkpoint=checkpoint)
    if old:
        _refuse_beside_bundle(fast=options.fast, prompts=options.prompts, target=target is not Target.AUTO)
        if not portable:  # else they are for the portable graph
            _refuse_beside_bundle(encoder=encoder, precision=precision)
    source = None if bundle else _choose_checkpoint(model, checkpoint)
    if encoder == CONV4 and source is None:
        raise ZslError(f"{CONV4} must be trained first:\n  zsl-edge train --encoder {CONV4} --data ./seen")
    labels = [*baked, *photos.classes, *(default_labels(old) if old else ())]

    # The other commands use ./zsl-model unasked, so one may take export to add to it.
    if not (bundle == PRETRAINED or model or checkpoint or encoder):
        if not (output or portable or baked):
            _refuse_to_lose_labels(labels, names_too=bool(options.examples) and not source)
        if not old:
            _point_out_default_bundle(source)
    if portable:
        _check_portable(portable, precision, [output, old.folder if old else None])
        if not (labels or source):
            raise LabelError(f"A portable graph holds its labels. {NO_LABELS}")
        if not (old or precision) and target in (Target.AUTO, Target.CPU):
            precision, target = Precision.FP32, Target.CPU

    changes = ExportChanges(
        encoder=encoder,
        precision=precision,
        labels=baked if source else _names_to_bake(baked, photos, old),
        prompts=options.prompts,
        target=Target(old.manifest.target) if old else choose_target(target, precision),
        fast=options.fast,
        threshold=options.threshold,
        min_confidence=options.min_confidence,
    )
    _write(output, portable, old or source, changes, photos)


def _names_to_bake(given: Sequence[Label], photos: ExamplePhotos, old: Bundle | None) -> Sequence[Label]:
    """With those of the examples' classes, unless a head is trained or the old bundle's names stay."""
    if old and (old.manifest.head or not given):
        return given
    return with_legible_names(given, with_missing(example_labels(old) if old else [], photos.classes))


def _write(
    output: Path | None,
    portable: Path | None,
    start: Bundle | Path | None,
    changes: ExportChanges,
    photos: ExamplePhotos,
) -> None:
    """`start` is a bundle, a checkpoint's folder, or None for the pretrained model."""
    from zsl_export.baked_examples import export_with_examples

    def write_bundle(folder: Path) -> Bundle:
        write, old = (
            partial(_write_without_examples, start, changes),
            start if isinstance(start, Bundle) else None,
        )
        if photos.photos:
            written = export_with_examples(folder, write, lambda plain: photos.embed(Embedder(plain)), old)
        else:
            written = write(folder)
        if output or not portable:
            say(*describe_export(written, start))
            try_on_gpu(written)
        return written

    if portable:
        from zsl_export.portable.folder import export_portable

        made = export_portable(
            portable, lambda scratch: write_bundle(output or scratch), changes.precision, changes.encoder
        )
        say(*describe_portable(portable, made))
    else:
        write_bundle(output or DEFAULT_BUNDLE)


def _write_without_examples(start: Bundle | Path | None, changes: ExportChanges, folder: Path) -> Bundle:
    if isinstance(start, Bundle):
        from zsl_export.from_bundle import export_bundle

        return export_bundle(start, folder, changes)
    if start:
        require_extra("train", "torch", "onnxscript", purpose="Exporting a checkpoint")
        from zsl_edge.training.export import export_checkpoint

        return export_checkpoint(start, folder, changes)
    from zsl_export.exporter import export_untrained  # onnx and the hub client load slowly

    changes = replace(changes, encoder=changes.encoder or DEFAULT_ENCODER)
    return export_untrained(folder, ExportOptions(**vars(changes)))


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


def _refuse_to_lose_labels(kept: Sequence[Label], names_too: bool) -> None:
    """Those that ./zsl-model has examples of, whose photos may be gone. With `names_too`, all of them."""
    with suppress(BundleError):  # a damaged one is there to be replaced
        present = Bundle.open(DEFAULT_BUNDLE)
        if lost := without(default_labels(present) if names_too else example_labels(present), kept):
            raise ZslError(
                f"{DEFAULT_BUNDLE} has {counted(len(lost), 'label')} that would be lost, such as "
                f'"{lost[0].name}". To start from that bundle, give --bundle {DEFAULT_BUNDLE}. '
                f"To replace it, give --output {DEFAULT_BUNDLE}."
            )


def _point_out_default_bundle(checkpoint: Path | None) -> None:
    if (DEFAULT_BUNDLE / BUNDLE.record_name).exists():
        log.info(
            f"Starting from {checkpoint or 'the pretrained model, which is downloaded unless it is cached'}. "
            f"To start from ./{DEFAULT_BUNDLE} instead, offline, give --bundle {DEFAULT_BUNDLE}."
        )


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
