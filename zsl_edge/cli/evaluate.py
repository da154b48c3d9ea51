"""`zsl-edge evaluate`."""

import json
import math
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
from rich.cells import cell_len, set_cell_size

from zsl_edge.cli.episodes import Episodes, Shots, Ways, choose_protocol, run_episodes
from zsl_edge.cli.evaluate_tags import print_tag_evaluation
from zsl_edge.cli.options import (
    DECISION,
    OUTPUT,
    Adapt,
    AsJson,
    Attributes,
    BundleChoice,
    Classes,
    DeviceChoice,
    EncoderChoice,
    Examples,
    Fast,
    FavourUnseen,
    Labels,
    MinConfidence,
    MultiLabel,
    Prompts,
    Threshold,
    WordVectors,
    option,
    paths,
)
from zsl_edge.cli.output_file import check_output, replacing
from zsl_edge.cli.parsing import expand_wildcards
from zsl_edge.cli.terminal import say
from zsl_edge.data.examples import ExamplePhotos
from zsl_edge.describe import describe_bundle
from zsl_edge.display import printable
from zsl_edge.evaluation.distractors import DistractorKind, Distractors
from zsl_edge.evaluation.evaluate import Evaluation, TestData
from zsl_edge.evaluation.evaluate import evaluate as run_evaluation
from zsl_edge.evaluation.precision import fewest_images_for
from zsl_edge.evaluation.report import headlines, render_report
from zsl_edge.evaluation.tag_report import render_tag_report
from zsl_edge.evaluation.tags import evaluate_tags, find_tagged_photos
from zsl_edge.loading import choose_bundle, open_embedder
from zsl_runtime.backends.devices import AUTO, Device
from zsl_runtime.core.errors import ZslError
from zsl_runtime.core.progress import stage
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.descriptions import table_paths
from zsl_runtime.labels.gather import gather_labels
from zsl_runtime.pipeline.decide import NOT_ADAPTED, Policy

EXAMPLES = """Examples:

zsl-edge evaluate ./test --classes labels.txt

zsl-edge evaluate ./test_seen ./test_unseen --classes labels.txt --report report.html

zsl-edge evaluate ./test --examples ./few

zsl-edge evaluate ./test --classes labels.txt --target-precision 0.95

zsl-edge evaluate tags.csv --classes labels.txt --multi-label

zsl-edge evaluate ./test --distractors 20 --distractor-kind nearest

zsl-edge evaluate ./test --ways 5 --shots 1
"""

_DISTRACTORS = "Distractors"


def evaluate(
    data: Annotated[list[Path], paths("DATA")],
    classes: Classes = None,
    labels: Labels = None,
    prompts: Prompts = None,
    as_json: AsJson = False,
    report: Annotated[
        Path | None, option("--report", "FILE", OUTPUT, "Also write an HTML page with mistakes and charts.")
    ] = None,
    multi_label: MultiLabel = False,
    threshold: Threshold = None,
    min_confidence: MinConfidence = None,
    target_precision: Annotated[
        float | None,
        option(
            "--target-precision",
            "0..1",
            DECISION,
            "Find the --min-confidence at which this share of the labels given is right, such as 0.95.",
        ),
    ] = None,
    favour_unseen: FavourUnseen = 0,
    examples: Examples = None,
    adapt: Adapt = False,
    bundle: BundleChoice = None,
    encoder: EncoderChoice = None,
    device: DeviceChoice = AUTO,
    fast: Fast = False,
    distractors: Annotated[
        int, option("--distractors", "N", _DISTRACTORS, "Add N labels that no photo belongs to.", min=0)
    ] = 0,
    distractor_kind: Annotated[
        DistractorKind,
        option(
            "--distractor-kind",
            "KIND",
            _DISTRACTORS,
            "Which words: random, or nearest to the unseen classes.",
        ),
    ] = DistractorKind.RANDOM,
    ways: Ways = None,
    shots: Shots = None,
    episodes: Episodes = None,
    attributes: Attributes = None,
    word_vectors: WordVectors = None,
    seed: Annotated[
        int, typer.Option(min=0, metavar="N", help="Picks the random distractors, or the episodes.")
    ] = 0,
) -> None:
    """Measure how often the labels are right, on photos whose classes you know.

    DATA is a folder with a folder of photos for each class, a CSV of path and label, or an xlsa17 folder.
    The class (none) is for photos that show none of the labels. With --multi-label a photo may have several.

    Accuracy is in percent, averaged over classes, and counts the best label even for an unknown photo.
    """
    data = [Path(path) for path in expand_wildcards(map(str, data))]
    tables = table_paths(attributes, word_vectors)
    request = LabelRequest(gather_labels(labels, classes), prompts or (), tables, favour_unseen)
    choice, wanted = choose_bundle(bundle, encoder), Device.parse(device)
    Policy.of(None, threshold, min_confidence)
    if target_precision is not None:
        if not 0 < target_precision < 1:
            raise ZslError(
                f"--target-precision must be above 0 and below 1, as in 0.95, not {target_precision:g}."
            )
        if min_confidence is not None:
            raise ZslError("--target-precision finds the --min-confidence, so give only one of them.")
    others = {
        "--examples": examples,
        "--adapt": adapt,
        "--distractors": distractors,
        "--favour-unseen": favour_unseen,
        "--report": report,
        "--min-confidence": min_confidence,
        "--target-precision": target_precision,
        "--multi-label": multi_label,
    }
    if multi_label and (adapt or distractors):
        raise ZslError(NOT_ADAPTED if adapt else "--distractors change no tag, so leave them out.")
    if protocol := choose_protocol(ways, shots, episodes, seed, others):
        run_episodes(TestData(data), choice, wanted, fast, request, protocol, threshold, as_json)
        return
    if report:
        check_output(
            report,
            [path.stat() for path in (*data, *tables.values(), classes) if path],
            (".html", ".htm"),
            "--report",
        )
    photos = ExamplePhotos(examples, request.labels, multi_label)
    test = find_tagged_photos(data, request.labels) if multi_label else TestData(data)
    embedder = open_embedder(choice, wanted, fast, windows=multi_label)
    description = describe_bundle(choice, embedder.bundle)
    say(f"{description}.")
    policy, request = (
        Policy.of(embedder.bundle.manifest, threshold, min_confidence),
        photos.add_to(request, embedder),
    )
    if isinstance(test, TestData):
        added = Distractors(distractors, distractor_kind, seed) if distractors else None
        evaluation = run_evaluation(embedder, test, request, policy, added, adapt, target_precision)
        _print(evaluation, as_json, target_precision)
        render, unreadable = partial(render_report, evaluation), evaluation.data.unreadable
    else:
        of_tags = evaluate_tags(embedder, test, request, policy, target_precision)
        print_tag_evaluation(of_tags, as_json, target_precision)
        render, unreadable = partial(render_tag_report, of_tags), of_tags.unreadable
    if report:
        with stage("Drawing the report", 1), replacing(report) as stream:
            stream.write(render(description))
        say(f"Wrote {report}.")
    if unreadable:
        raise typer.Exit(1)


def _print(evaluation: Evaluation, as_json: bool, target_precision: float | None) -> None:
    if as_json:
        print(json.dumps(evaluation.summary() | {"classes": [asdict(row) for row in evaluation.by_class()]}))
    else:
        print(*_table(evaluation), sep="\n")
    if target_precision:
        (say if as_json else print)(_advice(evaluation, target_precision))


def _advice(evaluation: Evaluation, target: float) -> str:
    chosen, curve = evaluation.chosen, evaluation.precision
    if chosen.min_confidence is not None:
        return (
            f"For a precision of {target:g} on new images like these, use --min-confidence "
            f"{chosen.min_confidence:g}. It labels {chosen.coverage:.0%} of them; the rest are unknown."
        )
    refusal, fewest = (
        f"A precision of {target:g} cannot be reached with these images",
        fewest_images_for(target),
    )
    if not len(curve.labelled):
        return f"{refusal}: every one is unknown."
    if curve.labelled[-1] < fewest:
        return f"{refusal}: {curve.labelled[-1]:,} get a label, and it takes at least {fewest:,} to show it."
    return (
        f"{refusal}. The most that they assure is {math.floor(100 * curve.assured.max()) / 100:g}. "
        "Give --examples, or evaluate on more images."
    )


def _table(evaluation: Evaluation) -> list[str]:
    """The totals come last, where they stay in view."""
    rows, summary = evaluation.by_class(), evaluation.summary()
    names = [printable(row.label) for row in rows]
    width = max(map(cell_len, ["class", *names]))
    # Without examples or training every class is unseen, which says nothing.
    kinds = ["kind", *("seen" if row.seen else "unseen" for row in rows)]
    heading, *kinds = (f"{kind:<8}" if evaluation.head.is_seen.any() else "" for kind in kinds)
    return [
        f"{'class':<{width}}  {heading}images  accuracy  unknown",
        *(
            f"{set_cell_size(name, width)}  {kind}{row.images:>6,}  {row.accuracy:>8.1f}  {row.unknown:>7.1f}"
            for name, kind, row in zip(names, kinds, rows, strict=True)
        ),
        "",
        *(f"{name:<10}{figure:>6}  {meaning}" for name, figure, meaning in headlines(summary)),
    ]
