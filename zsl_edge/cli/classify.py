"""`zsl-edge classify`."""

import itertools
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import Annotated

import typer

from zsl_edge.classifier import Classifier
from zsl_edge.cli.options import (
    Attributes,
    BundleChoice,
    Classes,
    FavourUnseen,
    Labels,
    Prompts,
    Threshold,
    WordVectors,
)
from zsl_edge.cli.output_file import check_output, output_file
from zsl_edge.cli.summary import Summary
from zsl_edge.cli.terminal import Table, TerminalProgress, counted, say
from zsl_runtime.decide import Policy
from zsl_runtime.errors import ZslError
from zsl_runtime.path_list import read_path_list
from zsl_runtime.sources import Finder
from zsl_runtime.writers import WRITERS, RowWriter, jsonl_writer

EXAMPLES = """Examples:

zsl-edge classify ./images --classes labels.txt

zsl-edge classify photo.jpg --label cat --label dog

find . -mtime -1 -type f | zsl-edge classify - --classes labels.txt --output rows.csv

Exit status: 0 all read, 1 finished with error rows, 2 could not start or finish.
"""

_STDIN = "-"


def classify(
    sources: Annotated[
        list[str] | None,
        typer.Argument(metavar="SOURCES", help="Files and folders, or - for a list of paths on stdin."),
    ] = None,
    classes: Classes = None,
    labels: Labels = None,
    bundle: BundleChoice = None,
    prompts: Prompts = None,
    attributes: Attributes = None,
    word_vectors: WordVectors = None,
    favour_unseen: FavourUnseen = 0,
    top_k: Annotated[int, typer.Option(help="How many candidates each row lists.")] = Policy.top_k,
    threshold: Threshold = Policy.threshold,
    closed_set: Annotated[bool, typer.Option("--closed-set", help="Always pick a label.")] = False,
    output: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write a .csv or .jsonl file instead of stdout.")
    ] = None,
) -> None:
    """Give each photo one of your labels, or "unknown".

    Prints a table on a terminal and JSON Lines in a pipe. The first run downloads the model (1.5 GB).
    """
    if not sources and sys.stdin.isatty():
        raise ZslError("Name the photos to classify, as in: zsl-edge classify ./images --classes labels.txt")
    sources = sources or [_STDIN]
    _check_inputs(sources, [classes, attributes, word_vectors], output)
    progress = TerminalProgress()
    classifier = Classifier(
        labels,
        classes=classes,
        bundle=bundle,
        prompts=prompts or (),
        attributes=attributes,
        word_vectors=word_vectors,
        favour_unseen=favour_unseen,
        top_k=top_k,
        threshold=threshold,
        closed_set=closed_set,
        progress=progress,
    )
    say(f"{classifier.description}; {counted(len(classifier.labels), 'label')}.")

    summary = Summary()
    total = None if _STDIN in sources else lambda: sum(1 for _ in Finder().find(sources))
    with _row_writer(output, classifier.labels) as write, progress.stage("Classifying", total) as advance:
        for batch in _batches(sources):
            for row in classifier.classify(batch):
                write(row)
                summary.add(row)
                advance()
        if not summary.statuses:
            raise _no_images(sources, classifier.skipped)
    say(*summary.lines(classifier.skipped))
    if summary.statuses["error"]:
        raise typer.Exit(1)


def _check_inputs(sources: Sequence[str], others: Sequence[Path | None], output: Path | None) -> None:
    """Catch slips before the model is loaded, or downloaded."""
    inputs = [os.stat(sys.stdin.fileno() if source == _STDIN else source) for source in sources]
    if output:
        check_output(output, inputs + [path.stat() for path in others if path], tuple(WRITERS), "--output")
    finder = Finder()
    if _STDIN not in sources and next(finder.find(sources), None) is None:
        raise _no_images(sources, finder.skipped)


def _no_images(sources: Sequence[str], skipped: int) -> ZslError:
    places = ", ".join("the list on stdin" if source == _STDIN else source for source in sources)
    return ZslError(f"No images were found in {places} ({counted(skipped, 'file')} skipped).")


def _row_writer(output: Path | None, labels: Sequence[str]) -> AbstractContextManager[RowWriter]:
    if output:
        return output_file(output)
    return nullcontext(Table(labels).write if sys.stdout.isatty() else jsonl_writer(sys.stdout))


def _batches(sources: Sequence[str]) -> Iterator[Sequence[str]]:
    for is_stdin, group in itertools.groupby(sources, lambda source: source == _STDIN):
        yield from read_path_list(sys.stdin.fileno()) if is_stdin else [list(group)]
