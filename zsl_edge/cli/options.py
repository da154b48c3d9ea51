"""Options that several commands share, and the panels that help shows them in."""

from pathlib import Path
from typing import Annotated, Any

import typer

from zsl_export.options import Precision

LABELS, LEARNING, DECISION = "Labels", "Learning from photos", "Choosing a label"
MODEL, OUTPUT, EPISODES = "Model and speed", "Output", "Few-shot episodes"
TABLES = "Attributes and word vectors (with training)"
PARTS = "Several things in a picture"


def option(name: str, metavar: str | None, panel: str, description: str, **limits: Any) -> Any:
    return typer.Option(name, metavar=metavar, rich_help_panel=panel, help=description, **limits)


def flag(name: str, panel: str, description: str) -> Any:
    return option(name, None, panel, description)


def paths(metavar: str) -> Any:
    """The command's description says what they are, since Typer would list them with a Python type."""
    return typer.Argument(metavar=metavar, hidden=True)


Classes = Annotated[
    Path | None,
    option("--classes", "FILE", LABELS, "One label or label<TAB>description a line; or CSV, JSON or YAML."),
]
Labels = Annotated[
    list[str] | None, option("--label", "NAME", LABELS, "A label. Repeat it for each, in place of --classes.")
]
Prompts = Annotated[
    list[str] | None,
    option(
        "--prompt",
        "TEMPLATE",
        LABELS,
        'Text around each label, "a photo of a {}" by default. Repeat it to average several.',
    ),
]
Examples = Annotated[
    Path | None,
    option(
        "--examples",
        "FOLDER",
        LEARNING,
        "A few photos of some labels, in a folder named after each. (none) is for none of them.",
    ),
]
Adapt = Annotated[
    bool, flag("--adapt", LEARNING, "Also learn from the images being classified. Results come at the end.")
]
MultiLabel = Annotated[
    bool, flag("--multi-label", PARTS, "Tag every label that is in a picture, and not only the best.")
]
Threshold = Annotated[
    float | None,
    option(
        "--threshold",
        "0..1",
        DECISION,
        "How well a label must fit. Raise it to get more unknowns. By default the bundle's, else 0.5.",
    ),
]
MinConfidence = Annotated[
    float | None,
    option(
        "--min-confidence",
        "0..1",
        DECISION,
        "The least score x fit of a label, or fit of a tag. evaluate --target-precision finds the value.",
    ),
]
ClosedSet = Annotated[bool, flag("--closed-set", DECISION, "Always pick a label, never unknown.")]
TopK = Annotated[int, option("--top-k", "N", OUTPUT, "How many of the best labels each row lists.")]
FavourUnseen = Annotated[
    float,
    option(
        "--favour-unseen",
        "X",
        DECISION,
        "Favour the labels that had no examples or training photos, by adding X to their log-odds.",
    ),
]
BundleChoice = Annotated[
    str | None,
    option(
        "--bundle",
        "FOLDER",
        MODEL,
        'A model that export wrote, or "pretrained". By default ./zsl-model if it exists, else pretrained.',
    ),
]
EncoderChoice = Annotated[
    str | None,
    option(
        "--encoder",
        "ID|FOLDER",
        MODEL,
        "Another pretrained SigLIP, in place of --bundle. google/siglip2-large-patch16-256 is more accurate.",
    ),
]
DeviceChoice = Annotated[
    str,
    option(
        "--device", "NAME", MODEL, "cpu, cuda, tensorrt, or auto for the fastest. cuda:1 is a second GPU."
    ),
]
Fast = Annotated[
    bool, flag("--fast", MODEL, "Label from a quicker draft, and run only the close calls exactly.")
]
NoCache = Annotated[
    bool, flag("--no-cache", MODEL, "Neither reuse nor keep what the model computes for each file.")
]
EncoderPrecision = Annotated[
    Precision | None,
    option(
        "--precision",
        "NAME",
        MODEL,
        "int8, fp16 or fp32. By default fp16 for GPUs; for CPUs, int8 with SigLIP and fp32 with others.",
    ),
]
Attributes = Annotated[
    Path | None, option("--attributes", "CSV", TABLES, "A row for each class: its label, then its numbers.")
]
WordVectors = Annotated[
    Path | None, option("--word-vectors", "FILE", TABLES, "GloVe or word2vec vectors, as text.")
]
AsJson = Annotated[bool, flag("--json", OUTPUT, "Print JSON instead of text.")]
