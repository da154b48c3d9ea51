"""`zsl-edge export`."""

from pathlib import Path
from typing import Annotated

import typer

from zsl_edge.cli.options import Classes, EncoderPrecision, Examples, Fast, Labels, Prompts
from zsl_edge.cli.terminal import counted, say
from zsl_edge.data.examples import ExamplePhotos
from zsl_edge.loading import DEFAULT_BUNDLE
from zsl_edge.training.episodic import CONV4
from zsl_edge.training.methods import MODELS, check_method
from zsl_export.options import DEFAULT_ENCODER, ExportChanges, ExportOptions, Target, choose_target
from zsl_runtime.backends.choice import open_on_gpu
from zsl_runtime.backends.devices import CPU, TENSORRT, Device
from zsl_runtime.backends.wheels import require_train_extra
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import Manifest
from zsl_runtime.core.errors import DeviceError, ZslError
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.labels.gather import gather_labels
from zsl_runtime.labels.label import with_missing
from zsl_runtime.labels.wording import DEFAULT_PROMPTS

EXAMPLES = """Examples:

zsl-edge export --model devise

zsl-edge export --model devise --classes labels.txt --output ./for-device

zsl-edge export --model devise --examples ./few

zsl-edge export --model devise --target tensorrt

zsl-edge export --checkpoint ./my-checkpoint
"""

_UNTRAINED_METHOD = "devise"


def export(
    model: Annotated[
        str | None,
        typer.Option(
            metavar="|".join(MODELS),
            help="The method. By default the one that has a checkpoint, else devise.",
        ),
    ] = None,
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="What train wrote. By default ./checkpoints/MODEL.")
    ] = None,
    encoder: Annotated[
        str | None,
        typer.Option(
            metavar="ID|FOLDER", help="A hub id or local folder. By default the checkpoint's, else SigLIP 2."
        ),
    ] = None,
    target: Annotated[
        Target,
        typer.Option(help="The device that will run it; auto is this machine's best. No GPU is needed."),
    ] = Target.AUTO,
    precision: EncoderPrecision = None,
    fast: Fast = False,
    classes: Classes = None,
    labels: Labels = None,
    examples: Examples = None,
    prompts: Prompts = None,
    output: Annotated[Path, typer.Option(metavar="FOLDER", help="Where the bundle goes.")] = DEFAULT_BUNDLE,
) -> None:
    """Write a bundle: a folder that classifies offline, here or on another machine.

    With no checkpoint, devise is exported untrained.

    With --classes, --label or --examples, those are baked in and the text encoder is left out (about 100 MB).
    """
    baked = gather_labels(labels, classes)
    target = choose_target(target, precision)
    photos, source = ExamplePhotos(examples, baked), _choose_checkpoint(model, checkpoint)
    if source is None:
        if encoder == CONV4:
            raise ZslError(
                f"{CONV4} must be trained first:\n  zsl-edge train --encoder {CONV4} --data ./seen"
            )
        baked = with_missing(baked, photos.with_legible_names(baked))

    def write(folder: Path) -> Bundle:
        if source:
            require_train_extra("Exporting a checkpoint", "torch", "onnxscript")
            from zsl_edge.training.export import export_checkpoint

            changes = ExportChanges(encoder, precision, baked, prompts or (), target, fast)
            return export_checkpoint(source, folder, changes)
        from zsl_export.exporter import export_untrained  # onnx and the hub client load slowly

        options = ExportOptions(
            encoder or DEFAULT_ENCODER, precision, baked, prompts or DEFAULT_PROMPTS, target=target, fast=fast
        )
        return export_untrained(folder, options)

    if examples:
        from zsl_export.baked_examples import export_with_examples

        bundle = export_with_examples(output, write, lambda plain: photos.embed(Embedder(plain)))
    else:
        bundle = write(output)
    say(*_account(output, bundle.manifest, source))
    if bundle.manifest.image:
        _try_on_gpu(bundle)


def _try_on_gpu(bundle: Bundle) -> None:
    """Builds the engine ahead. The bundle is good whatever happens: it may be meant for another machine."""
    target = bundle.manifest.target
    if target == CPU:
        return
    try:
        if not Device().gpu():
            builds = " The first run on a GPU builds its engine." if target == TENSORRT else ""
            say(f"There is no GPU here to try it on.{builds}")
            return
        checked = open_on_gpu(bundle, Device(target))
        say(f"It reproduces its probes on {checked} (cosine {checked.cosine:.5f}).")
    except DeviceError as error:
        say(f"It does not run with {target} on this machine: {error}.", style="yellow")


def _choose_checkpoint(model: str | None, checkpoint: Path | None) -> Path | None:
    from zsl_edge.training.checkpoint import CHECKPOINT, AnyRecord, default_checkpoint

    if model:
        check_method(model)
    if checkpoint is None:
        trained = [name for name in ([model] if model else MODELS) if default_checkpoint(name).exists()]
        if not trained:
            if model in (None, _UNTRAINED_METHOD):
                return None
            raise ZslError(
                f"{model} has no checkpoint. Train it:\n  zsl-edge train --model {model} --data ./seen"
            )
        if len(trained) > 1:
            raise ZslError(f"There are checkpoints of {' and '.join(trained)}. Choose one with --model.")
        checkpoint = default_checkpoint(trained[0])
    method = CHECKPOINT.read(checkpoint, AnyRecord).method
    if model and model != method:
        raise ZslError(f"{checkpoint} is a checkpoint of {method}, not of {model}.")
    return checkpoint


def _account(output: Path, manifest: Manifest, checkpoint: Path | None) -> list[str]:
    megabytes = sum(record.size_bytes for record in manifest.files.values()) / 1e6
    takes = f"{counted(len(manifest.labels), 'label')} baked in" if manifest.labels else "takes new labels"
    if manifest.examples:
        takes += f", with examples of {len(manifest.examples):,}"
    head = manifest.head
    method = manifest.method + (f" with the {head.gate.name} gate" if head and head.gate else "")
    wrote = (
        f"Wrote {output} ({megabytes:,.0f} MB): {manifest.encoder.name}, "
        f"{manifest.precision} for {manifest.target}, {'fast, ' if manifest.fast else ''}{takes}."
    )
    if manifest.episodic:
        return [
            wrote,
            f"This {method} is from {checkpoint}: trained on episodes of "
            f"{manifest.episodic.classes:,} classes. It knows a label only by its --examples.",
        ]
    return [
        wrote,
        f"This {method} is from {checkpoint}: trained on {len(head.seen):,} classes, {head.setting}."
        if head
        else f"This {manifest.method} is untrained: the pretrained embedding, "
        "with the identity as its projection.",
    ]
