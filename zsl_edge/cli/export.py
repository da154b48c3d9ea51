"""`zsl-edge export`."""

from enum import Enum
from pathlib import Path
from typing import Annotated

import typer

from zsl_edge.classifier import DEFAULT_BUNDLE, gather_labels
from zsl_edge.cli.options import Classes, Labels, Prompts
from zsl_edge.cli.terminal import TerminalProgress, counted, say
from zsl_export.options import DEFAULT_ENCODER, ExportOptions, Precision
from zsl_runtime.wording import DEFAULT_PROMPTS

EXAMPLES = """Examples:

zsl-edge export --model devise

zsl-edge export --model devise --classes labels.txt --output ./for-device

zsl-edge export --model devise --encoder ./my-siglip --precision fp32
"""


class Method(str, Enum):
    DEVISE = "devise"


def export(
    model: Annotated[Method, typer.Option(help="The zero-shot method.")] = Method.DEVISE,
    encoder: Annotated[
        str, typer.Option(metavar="ID|FOLDER", help="A SigLIP or SigLIP 2 model: hub id or local folder.")
    ] = DEFAULT_ENCODER,
    precision: Annotated[Precision, typer.Option(help="Of the image encoder.")] = Precision.INT8,
    classes: Classes = None,
    labels: Labels = None,
    prompts: Prompts = None,
    output: Annotated[Path, typer.Option(metavar="FOLDER", help="Where the bundle goes.")] = DEFAULT_BUNDLE,
) -> None:
    """Write a bundle: a folder that classifies offline, here or on another machine.

    With --classes or --label, those labels are baked in and the text encoder is left out (about 100 MB).
    """
    from zsl_export.exporter import export_untrained  # onnx and the hub client are slow to import

    options = ExportOptions(encoder, precision, gather_labels(labels, classes), prompts or DEFAULT_PROMPTS)
    manifest = export_untrained(output, options, TerminalProgress()).manifest
    megabytes = sum(record.size_bytes for record in manifest.files.values()) / 1e6
    takes = f"{counted(len(manifest.labels), 'label')} baked in" if manifest.labels else "takes any labels"
    say(
        f"Wrote {output} ({megabytes:,.0f} MB): {manifest.encoder.name}, {manifest.precision}, {takes}.",
        f"This {model.value} is untrained: the pretrained embedding, with the identity as its projection.",
    )
