"""`zsl-edge classify`."""

import sys
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from zsl_edge.classifier import Classifier
from zsl_edge.cli.cameras import stop_signals
from zsl_edge.cli.inputs import STDIN, Inputs
from zsl_edge.cli.options import (
    MODEL,
    OUTPUT,
    PARTS,
    Adapt,
    Attributes,
    BundleChoice,
    Classes,
    ClosedSet,
    DeviceChoice,
    EncoderChoice,
    Examples,
    Fast,
    FavourUnseen,
    Labels,
    MinConfidence,
    MultiLabel,
    NoCache,
    Prompts,
    Threshold,
    TopK,
    WordVectors,
    flag,
    option,
    paths,
)
from zsl_edge.cli.output_file import check_output, growing_file, output_file
from zsl_edge.cli.parsing import expand_wildcards
from zsl_edge.cli.ray_option import hand_to_ray
from zsl_edge.cli.review import Review
from zsl_edge.cli.summary import Summary
from zsl_edge.cli.terminal import Table, counted, say, terminal_stage
from zsl_runtime.backends.devices import AUTO
from zsl_runtime.core.errors import ZslError
from zsl_runtime.media.detections.detection import Detection
from zsl_runtime.media.detections.file import MIN_BOX_CONFIDENCE, open_detections
from zsl_runtime.media.region import Region, parse_regions
from zsl_runtime.media.sources import without_swept_up_clutter
from zsl_runtime.pipeline.decide import NOT_ADAPTED, Policy
from zsl_runtime.pipeline.options import NO_BOXES_LIVE, RunOptions
from zsl_runtime.pipeline.rows import Row
from zsl_runtime.pipeline.second_pass import NOT_LIVE
from zsl_runtime.pipeline.snapshot_folder import DEFAULT_KEEP, open_snapshots
from zsl_runtime.pipeline.writers import WRITERS, RowWriter, jsonl_writer

EXAMPLES = """Examples:

zsl-edge classify ./images --classes labels.txt

zsl-edge classify photo.jpg --label cat --label dog

zsl-edge classify ./images --classes labels.txt --examples ./few --report report.html

zsl-edge classify ./images --classes labels.txt --multi-label

zsl-edge classify clip.mp4 --classes labels.txt --fps 2

zsl-edge classify rtsp://door/1 /dev/video0 --classes labels.txt --events --snapshots snapshots

find . -mtime -1 -type f | zsl-edge classify - --classes labels.txt --output rows.csv

Exit status: 0 if all was read, 1 if there are error rows, 2 if it could not start or finish.
"""

_Output = Callable[[], AbstractContextManager[RowWriter]]

_VIDEO = "Videos and cameras"


def classify(
    context: typer.Context,
    sources: Annotated[list[str] | None, paths("SOURCES")] = None,
    classes: Classes = None,
    labels: Labels = None,
    prompts: Prompts = None,
    destination: Annotated[  # no Path, which would drop a slash of s3://
        str | None, option("--output", "FILE", OUTPUT, "Write a .csv or .jsonl file instead of printing.")
    ] = None,
    report: Annotated[
        Path | None,
        option("--report", "FILE", OUTPUT, "Also write an HTML page for checking and correcting the rows."),
    ] = None,
    sort_into: Annotated[
        Path | None,
        option("--sort-into", "FOLDER", OUTPUT, "Also copy each photo or frame into a folder for its label."),
    ] = None,
    top_k: TopK = Policy.top_k,
    multi_label: MultiLabel = False,
    threshold: Threshold = None,
    min_confidence: MinConfidence = None,
    closed_set: ClosedSet = False,
    region: Annotated[
        list[str] | None,
        option(
            "--region",
            "[NAME=]X,Y,W,H",
            PARTS,
            "Look only at this part, in pixels or as fractions. Repeat it, with names, for a row for each.",
        ),
    ] = None,
    boxes: Annotated[
        Path | None,
        option("--boxes", "FILE", PARTS, "A row for each box in MegaDetector's or COCO's JSON, or a CSV."),
    ] = None,
    min_box_confidence: Annotated[
        float | None,
        option(
            "--min-box-confidence",
            "0..1",
            PARTS,
            f"Leave out less sure boxes. By default what the file recommends, or {MIN_BOX_CONFIDENCE}.",
        ),
    ] = None,
    favour_unseen: FavourUnseen = 0,
    examples: Examples = None,
    adapt: Adapt = False,
    fps: Annotated[
        float, option("--fps", "RATE", _VIDEO, "Frames to classify a second; 0 is every frame.")
    ] = RunOptions.fps,
    no_reuse: Annotated[
        bool, flag("--no-reuse", _VIDEO, "Encode every sampled frame, even one that has not changed.")
    ] = False,
    events: Annotated[
        bool, flag("--events", _VIDEO, "One row for each stretch of the same label, not for each frame.")
    ] = False,
    snapshots: Annotated[
        Path | None,
        option(
            "--snapshots", "FOLDER", _VIDEO, "Save each event's clearest frame in a folder for its label."
        ),
    ] = None,
    keep_snapshots: Annotated[
        str | None,
        option(
            "--keep-snapshots",
            "SIZE",
            _VIDEO,
            f"Delete the oldest snapshots past this. By default the size last given, else {DEFAULT_KEEP}.",
        ),
    ] = None,
    duration: Annotated[
        float | None, option("--duration", "SECONDS", _VIDEO, "Stop watching cameras after this long.")
    ] = None,
    insecure: Annotated[
        bool, flag("--insecure", _VIDEO, "Do not check cameras' certificates. An impostor gets the password.")
    ] = False,
    bundle: BundleChoice = None,
    encoder: EncoderChoice = None,
    device: DeviceChoice = AUTO,
    fast: Fast = False,
    no_cache: NoCache = False,
    ray: Annotated[
        str | None,
        option(
            "--ray",
            "ADDRESS",
            MODEL,
            "Run on a Ray cluster: HOST:PORT, auto or local. --output is then a folder, for Parquet files.",
        ),
    ] = None,
    attributes: Attributes = None,
    word_vectors: WordVectors = None,
) -> None:
    """Give each photo or video frame one of your labels, or "unknown".

    SOURCES are photos, videos, folders and cameras, or - for a list of them on stdin. NAME=ADDRESS names a
    camera.

    Prints a table on a terminal and JSON Lines in a pipe. The first run downloads the model (1.5 GB).
    """
    if not sources and sys.stdin.isatty():
        raise ZslError("Name what to classify, as in: zsl-edge classify ./images --classes labels.txt")
    # Built only to be checked: slips are caught before the model is loaded, or downloaded.
    detections = open_detections(boxes, min_box_confidence)
    snapshot_folder = open_snapshots(snapshots, keep_snapshots)
    run_options = RunOptions(
        fps, events, parse_regions(region), duration, boxes=detections, snapshots=snapshot_folder
    )
    if adapt and multi_label:
        raise ZslError(NOT_ADAPTED)
    open_classifier = partial(
        Classifier,
        labels=labels,
        classes=classes,
        examples=examples,
        bundle=bundle,
        encoder=encoder,
        prompts=prompts or (),
        attributes=attributes,
        word_vectors=word_vectors,
        favour_unseen=favour_unseen,
        top_k=top_k,
        threshold=threshold,
        min_confidence=min_confidence,
        closed_set=closed_set,
        multi_label=multi_label,
        device=device,
        fast=fast,
        cache=not no_cache,
        preload=False,
    )
    named = [(context.obj or {}).get(source, source) for source in sources or [STDIN]]
    named = without_swept_up_clutter(expand_wildcards(named))
    if ray is not None:
        hand_to_ray(context, ray, named, open_classifier.keywords, detections)
        return
    inputs, output = Inputs(named), None if destination is None else Path(destination)
    read = inputs.check(needs_camera=duration is not None)
    if adapt and inputs.cameras:
        raise ZslError(NOT_LIVE)
    if boxes and inputs.cameras:
        raise ZslError(NO_BOXES_LIVE)
    if output or report:
        read += [path.stat() for path in (classes, examples, attributes, word_vectors, boxes) if path]
    if output:
        check_output(output, read, tuple(WRITERS), "--output")
    if snapshot_folder:
        snapshot_folder.check_apart(*named, examples or "")
    review = Review(report, sort_into, named, examples, read, events, Detection if boxes else Region)
    classifier = open_classifier()
    review.start(classifier.labels if multi_label else None)
    seen = f", {len(classifier.seen):,} of them seen in examples or training" if examples else ""
    say(f"{classifier.description}; {counted(len(classifier.labels), 'label')}{seen}.")

    rows_of = partial(
        classifier.classify,
        fps=fps,
        reuse=not no_reuse,
        events=events,
        snapshots=snapshot_folder,
        region=region,
        boxes=detections,
        duration=duration,
        insecure=insecure,
        on_vector=review.on_vector,
    )
    summary = Summary(events)
    for_files: _Output
    for_cameras: _Output
    if output:
        names = [part.name for part in run_options.regions if part.name]
        needed = ["region"] if names or boxes else []
        needed += ["tags"] if multi_label and not events else []  # an event's one tag is its label
        needed += ["snapshot"] if snapshots else []
        texts = chain(classifier.labels, inputs.names(), names, [str(snapshots)])
        for_cameras = partial(growing_file, output, texts, needed)
        for_files = for_cameras if inputs.is_live() else partial(output_file, output)
    else:
        stdout = Table(classifier.labels, events).write if sys.stdout.isatty() else jsonl_writer(sys.stdout)
        for_files = for_cameras = lambda: nullcontext(stdout)

    def report_row(row: Row, write: RowWriter) -> None:
        write(row)
        summary.add(row)
        review.add(row)

    with for_files() as write, terminal_stage("Classifying", inputs.count_photos) as advance:
        for batch in [inputs.all_at_once()] if adapt else inputs.batches():
            # A signal must close the open event first. While stdin is awaited none is open, so it interrupts.
            with stop_signals() if events and not adapt else nullcontext(threading.Event()) as stop:
                picture = None
                for row in rows_of(batch, stop=stop, adapt=adapt, on_embedded=advance):
                    report_row(row, write)
                    if not adapt and (row.box is None or picture != (row.source, row.time)):
                        advance()
                    picture = row.source, row.time
            if stop.is_set():
                raise KeyboardInterrupt
        if not (summary.outcomes or inputs.cameras):
            raise inputs.nothing_found(classifier.skipped)
    if inputs.cameras:
        with stop_signals() as stop, for_cameras() as write:
            until = f"for {duration:g} seconds" if duration else "until Ctrl-C"
            say(f"Watching {counted(len(set(inputs.cameras)), 'camera')} {until}.")
            for row in rows_of(inputs.cameras, stop=stop):
                report_row(row, write)
                if output and row.error:  # nobody may be reading the file
                    say(f"{row.source}: {row.error}", style="red")
    if detections:
        detections.note_matches()
    say(*summary.lines(classifier))
    if not review.finish(classifier) or summary.outcomes["error", None]:
        raise typer.Exit(1)
