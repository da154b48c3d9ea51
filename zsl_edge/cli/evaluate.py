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
from zsl_edge.cli.options import AsJson, paths, taking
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
from zsl_runtime.backends.devices import Device
from zsl_runtime.core.declarations import Limits, Option
from zsl_runtime.core.errors import ZslError
from zsl_runtime.core.progress import stage
from zsl_runtime.pipeline.decide import Policy
from zsl_runtime.pipeline.options import DECISION, OUTPUT, LabelOptions, ModelOptions, Options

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
_NOT_FOR_EPISODES = ("examples", "adapt", "favour_unseen", "min_confidence", "multi_label")


def evaluate(
    data: Annotated[list[Path], paths("DATA")],
    options: Annotated[
        Options, taking(LabelOptions, ModelOptions, "adapt", without=["top_k", "closed_set", "cache"])
    ],
    as_json: AsJson = False,
    report: Annotated[
        Path | None, Option(OUTPUT, "FILE", "Also write an HTML page with mistakes and charts.")
    ] = None,
    target_precision: Annotated[
        float | None,
        Option(
            DECISION,
            "0..1",
            "Find the --min-confidence at which this share of the labels given is right, such as 0.95.",
            Limits(0, 1, exclusive=True),
        ),
    ] = None,
    distractors: Annotated[
        int, Option(_DISTRACTORS, "N", "Add N labels that no photo belongs to.", Limits(0))
    ] = 0,
    distractor_kind: Annotated[
        DistractorKind, Option(_DISTRACTORS, "KIND", "Which words: random, or nearest to the unseen classes.")
    ] = DistractorKind.RANDOM,
    ways: Ways = None,
    shots: Shots = None,
    episodes: Episodes = None,
    seed: Annotated[int, Option("", "N", "Picks the random distractors, or the episodes.", Limits(0))] = 0,
) -> None:
    """Measure how often the labels are right, on photos whose classes you know.

    DATA is a folder with a folder of photos for each class, a CSV of path and label, or an xlsa17 folder.
    The class (none) is for photos that show none of the labels. With --multi-label a photo may have several.

    Accuracy is in percent, averaged over classes, and counts the best label even for an unknown photo.
    """
    data = [Path(path) for path in expand_wildcards(map(str, data))]
    request, multi_label = options.request(), options.multi_label
    choice, wanted = choose_bundle(options.bundle, options.encoder), Device.parse(options.device)
    if target_precision and options.min_confidence is not None:
        raise ZslError("`target_precision` finds the `min_confidence`, so give only one of them.")
    if multi_label and distractors:
        raise ZslError("`distractors` change no tag, so leave them out.")
    others = {"distractors": distractors, "report": report, "target_precision": target_precision}
    others |= {name: getattr(options, name) for name in _NOT_FOR_EPISODES}
    if protocol := choose_protocol(ways, shots, episodes, seed, others):
        run_episodes(TestData(data), options, request, protocol, as_json)
        return
    if report:
        check_output(report, [path.stat() for path in (*data, *options.files)], (".html", ".htm"), "--report")
    photos = ExamplePhotos(options.examples, request.labels, multi_label)
    test = find_tagged_photos(data, request.labels) if multi_label else TestData(data)
    embedder = open_embedder(choice, wanted, options.fast, windows=multi_label)
    description = describe_bundle(choice, embedder.bundle)
    say(f"{description}.")
    policy, request = Policy.of(embedder.bundle.manifest, options), photos.add_to(request, embedder)
    if isinstance(test, TestData):
        added = Distractors(distractors, distractor_kind, seed) if distractors else None
        evaluation = run_evaluation(embedder, test, request, policy, added, options.adapt, target_precision)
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
