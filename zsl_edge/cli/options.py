"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

Classes = Annotated[
    Path | None,
    typer.Option("--classes", metavar="FILE", help="One label a line, or label<TAB>description."),
]
Labels = Annotated[
    list[str] | None,
    typer.Option("--label", metavar="NAME", help="A label. Repeat it for each, in place of --classes."),
]
Prompts = Annotated[
    list[str] | None,
    typer.Option(
        "--prompt",
        metavar="TEMPLATE",
        help='Text around each label, "a photo of a {}" by default. Repeat it to average several.',
    ),
]
