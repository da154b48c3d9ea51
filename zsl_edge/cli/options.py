"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from zsl_export.options import Precision

Classes = Annotated[
    Path | None,
    typer.Option("--classes", metavar="FILE", help="One label a line, or label<TAB>description."),
]
Labels = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="NAME", help="A label. Repeat it for each, in place of --classes."),
]
Examples = Annotated[
    Path | None,
    typer.Option("--examples", metavar="FOLDER", help="A few photos of some classes, in a folder for each."),
]
Adapt = Annotated[
    bool, typer.Option("--adapt", help="Learn from the unlabelled images themselves, in a second pass.")
]
Prompts = Annotated[
    list[str] | None,
    typer.Option(
        "--prompt",
        metavar="TEMPLATE",
        help='Text around each label, "a photo of a {}" by default. Repeat it to average several.',
    ),
]
BundleChoice = Annotated[
    str | None,
    typer.Option(
        "--bundle",
        metavar="FOLDER",
        help='What export wrote, or "pretrained". By default ./zsl-model if it exists, else pretrained.',
    ),
]
Threshold = Annotated[float, typer.Option("--threshold", help="A fit below this is unknown; 0 to 1.")]
Attributes = Annotated[
    Path | None,
    typer.Option("--attributes", metavar="CSV", help="A row for each class: its label, then numbers."),
]
WordVectors = Annotated[
    Path | None,
    typer.Option("--word-vectors", metavar="FILE", help="GloVe or word2vec vectors, as text."),
]
FavourUnseen = Annotated[
    float,
    typer.Option(
        "--favour-unseen", metavar="X", help="Add X to the log-odds of labels without examples or training."
    ),
]
Fast = Annotated[
    bool,
    typer.Option("--fast", help="Merge similar parts of each image: faster, and a little less accurate."),
]
EncoderPrecision = Annotated[
    Precision | None,
    typer.Option(
        "--precision",
        help="Of the image encoder. By default fp16 for GPUs; for CPUs int8 if SigLIP, else fp32.",
    ),
]
DeviceChoice = Annotated[
    str,
    typer.Option(
        "--device",
        metavar="auto|cpu|cuda|tensorrt",
        help="What runs the image encoder; auto takes the fastest that works. cuda:1 is a second GPU.",
    ),
]
