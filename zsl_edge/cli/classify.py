"""`zsl-edge classify`."""

import os
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Any

import typer

from zsl_edge.api.classifier import Classifier
from zsl_edge.cli.inputs import Inputs, named_sources, stop_signals
from zsl_edge.cli.options import paths, taking
from zsl_edge.cli.output_file import (
    MEGADETECTOR_ENDING,
    check_output,
    check_rows_file,
    check_takes_any_row,
    growing_file,
    output_file,
    write_counts,
)
from zsl_edge.cli.review import Review
from zsl_edge.cli.summary import Summary
from zsl_edge.cli.terminal import Table, say, terminal_stage
from zsl_edge.review.counts import Counts
from zsl_runtime.backends.wheels import require_extra
from zsl_runtime.core.declarations import Option, declared
from zsl_runtime.core.display import counted
from zsl_runtime.core.errors import ZslError
from zsl_runtime.media.detections.detection import Detection
from zsl_runtime.media.memory import return_large_blocks
from zsl_runtime.media.region import Region
from zsl_runtime.pipeline.options import MODEL, OUTPUT, LabelOptions, ModelOptions, Options, SourceOptions
from zsl_runtime.pipeline.rows import Row
from zsl_runtime.pipeline.writers import RowWriter, jsonl_writer

EXAMPLES = """Examples:

zsl-edge classify ./images --classes labels.txt

zsl-edge classify photo.jpg --label cat --label dog

zsl-edge classify ./images --classes labels.txt --examples ./few --report report.html

zsl-edge classify ./images --classes labels.txt --multi-label

zsl-edge classify ./card --classes labels.txt --sequences --output results.json --counts counts.csv

zsl-edge classify clip.mp4 --classes labels.txt --fps 2

zsl-edge classify rtsp://door/1 /dev/video0 --classes labels.txt --events --snapshots snapshots

find . -mtime -1 -type f | zsl-edge classify - --classes labels.txt --output rows.csv

Exit status: 0 if all was read, 1 if there are error rows, 2 if it could not start or finish.
"""

_Output = Callable[[], AbstractContextManager[RowWriter]]


def classify(
    context: typer.Context,
    *,
    sources: Annotated[list[str] | None, paths("SOURCES")] = None,
    options: Annotated[Options, taking(Options)],
    destination: Annotated[  # no Path, which would drop a slash of s3://
        str | None,
        Option(OUTPUT, "FILE", word="output"),
        "Write a .csv or .jsonl file instead of printing, or a .json file in MegaDetector's format.",
    ] = None,
    report: Annotated[
        Path | None, Option(OUTPUT, "FILE"), "Also write an HTML page for checking and correcting the rows."
    ] = None,
    sort_into: Annotated[
        Path | None, Option(OUTPUT, "FOLDER"), "Also copy each photo or frame into a folder for its label."
    ] = None,
    counts: Annotated[
        Path | None, Option(OUTPUT, "FILE"), "Also write a .csv table of counts by folder, day and label."
    ] = None,
    ray: Annotated[
        str | None,
        Option(MODEL, "ADDRESS"),
        "Run on a Ray cluster: HOST:PORT, auto or local. --output is then a folder, for Parquet files.",
    ] = None,
) -> None:
    """Give each photo or video frame one of your labels, or "unknown".

    SOURCES are photos, videos, folders and cameras, or - for a list of them on stdin. NAME=ADDRESS names a
    camera.

    Prints a table on a terminal and JSON Lines in a pipe. The first run downloads the model (1.5 GB).
    """
    if not sources and sys.stdin.isatty():
        raise ZslError("Name what to classify, as in: zsl-edge classify ./images --classes labels.txt")
    run = options.opened()  # slips are caught before the model is loaded, or downloaded
    named = named_sources(context, sources)
    if ray is not None:
        _check_for_ray(options, report=report, sort_into=sort_into, counts=counts)
        if not destination:
            raise ZslError("--ray needs --output DIR: a folder that every node can write, for Parquet parts.")
        from zsl_edge.cli.cluster import classify_on_ray  # it imports Ray and pyarrow

        classify_on_ray(ray, named, (context.obj or {}).get(destination, destination), options, run.boxes)
        return
    inputs, output = Inputs(named), None if destination is None else Path(destination)
    read = inputs.check(needs_camera=run.duration is not None)
    if inputs.cameras:
        run.check_for_cameras()
    if output or report or counts:
        read += [path.stat() for path in (*options.files, options.boxes) if isinstance(path, Path)]
    _check_outputs(output, counts, inputs, read, run.events)
    examples = Path(options.examples) if options.examples else None
    if run.snapshots:
        run.snapshots.check_apart(*named, examples or "")
    events, adapt, multi_label = run.events, run.adapt, options.multi_label
    review = Review(
        report, sort_into, named, examples, read, events, Detection if run.boxes else Region, run.regions
    )
    classifier = Classifier(**options.keywords(LabelOptions, ModelOptions), preload=False)
    review.start(classifier.labels if multi_label else None)
    seen = f", {len(classifier.seen):,} of them seen in examples or training" if examples else ""
    say(f"{classifier.description}; {counted(len(classifier.labels), 'label')}{seen}.")

    keywords: dict[str, Any] = run.keywords(SourceOptions) | {"on_vector": review.on_vector}
    summary, counted_rows = Summary(events), Counts(run.sequences, events)
    for_files: _Output
    for_cameras: _Output
    if output:
        names = [part.name for part in run.regions if part.name]
        needed = ["region"] if names or run.boxes else []
        needed += ["tags"] if multi_label and not events else []  # an event's one tag is its label
        needed += ["snapshot"] if run.snapshots else []
        texts = chain(classifier.labels, inputs.names(), names, [str(options.snapshots)])
        for_cameras = partial(growing_file, output, texts, needed)
        for_files = for_cameras if inputs.is_live() else partial(output_file, output, named)
    else:
        stdout = Table(classifier.labels, events).write if sys.stdout.isatty() else jsonl_writer(sys.stdout)
        for_files = for_cameras = lambda: nullcontext(stdout)

    def report_row(row: Row, write: RowWriter) -> None:
        write(row)
        summary.add(row)
        review.add(row)
        if counts:
            counted_rows.add(row)

    with for_files() as write, terminal_stage("Classifying", inputs.count_photos) as advance:
        is_one_run, has_frames = adapt or run.sequences, False
        batches: Iterable[Iterable[str]] = [inputs.all_at_once()] if is_one_run else inputs.batches()
        if run.motion:  # a photo's background may come anywhere in a list
            batches = [chain.from_iterable(batches)]
        for batch in batches:
            # A signal must close the open event first. While stdin is awaited none is open, so it interrupts.
            with stop_signals() if events and not is_one_run else nullcontext(threading.Event()) as stop:
                picture = None
                for row in classifier.classify(batch, stop=stop, on_embedded=advance, **keywords):
                    report_row(row, write)
                    if not is_one_run and (row.box is None or picture != (row.source, row.time)):
                        advance()
                    picture = row.source, row.time
                    has_frames = has_frames or row.time is not None
            if stop.is_set():
                raise KeyboardInterrupt
        if not (summary.outcomes or inputs.cameras):
            raise inputs.nothing_found(classifier.skipped)
    if inputs.cameras:
        return_large_blocks()
        with stop_signals() as stop, for_cameras() as write:
            until = f"for {run.duration:g} seconds" if run.duration else "until Ctrl-C"
            say(f"Watching {counted(len(set(inputs.cameras)), 'camera')} {until}.")
            for row in classifier.classify(inputs.cameras, stop=stop, **keywords):
                report_row(row, write)
                if output and row.error:  # nobody may be reading the file
                    say(f"{row.source}: {row.error}", style="red")
    if events and not (run.sequences or has_frames or inputs.cameras):
        say("--events joins the frames of videos. For one row for each burst of photos, add --sequences.")
    if run.boxes:
        run.boxes.note_matches()
    say(*summary.lines(classifier))
    if counts:
        write_counts(counts, counted_rows)
    if not review.finish(classifier) or summary.outcomes["error", None]:
        raise typer.Exit(1)


def _check_outputs(
    output: Path | None, counts: Path | None, inputs: Inputs, read: Sequence[os.stat_result], events: bool
) -> None:
    check_rows_file(output, read, MEGADETECTOR_ENDING)
    if output and (events or inputs.cameras):
        check_takes_any_row(output)
    if counts:
        check_output(counts, read, [".csv"], "--counts")
        if inputs.is_live():
            raise ZslError("--counts counts files, so it cannot go with cameras.")
        if output and output.resolve() == counts.resolve():
            raise ZslError(f"--output and --counts both name {counts}. Choose another name for one.")


def _check_for_ray(options: Options, **local_outputs: Path | None) -> None:
    refused = {name: "is written on one machine" for name, path in local_outputs.items() if path}
    refused |= {
        name: option.not_on_ray for name, option in declared(Options).items() if getattr(options, name)
    }
    for name, reason in refused.items():
        if reason:
            raise ZslError(f"`{name}` {reason}, so it cannot go with --ray.")
    require_extra("ray", "ray", "pyarrow", purpose="On every node, --ray")
