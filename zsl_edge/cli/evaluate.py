"""`zsl-edge evaluate`."""

import logging
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from zsl_edge.api.bundles import choose_bundle, describe_bundle, open_embedder
from zsl_edge.cli.options import EPISODES, AsJson, paths, taking
from zsl_edge.cli.output_file import check_report, write_report
from zsl_edge.cli.parsing import expand_wildcards
from zsl_edge.cli.scores import print_episodes, print_evaluation, print_tag_evaluation
from zsl_edge.cli.terminal import flags, say
from zsl_edge.data.examples import ExamplePhotos
from zsl_edge.evaluation.distractors import DistractorKind, Distractors
from zsl_edge.evaluation.episodes import Protocol, evaluate_episodes
from zsl_edge.evaluation.evaluate import TestData
from zsl_edge.evaluation.evaluate import evaluate as run_evaluation
from zsl_edge.evaluation.report import render_report
from zsl_edge.evaluation.tag_report import render_tag_report
from zsl_edge.evaluation.tags import evaluate_tags, find_tagged_photos
from zsl_runtime.backends.devices import Device
from zsl_runtime.core.declarations import Limits, Option, respelt
from zsl_runtime.core.errors import ZslError
from zsl_runtime.core.progress import log
from zsl_runtime.pipeline.decide import Policy
from zsl_runtime.pipeline.options import DECISION, OUTPUT, LabelOptions, ModelOptions, Options

EXAMPLES = """Examples:

zsl-edge evaluate ./test --classes labels.txt

zsl-edge evaluate ./test_seen ./test_unseen --classes labels.txt --report report.html

zsl-edge evaluate ./test --examples ./few

zsl-edge evaluate ./test --classes labels.txt --target-precision 0.95

zsl-edge evaluate ./card --classes labels.txt --sequences

zsl-edge evaluate tags.csv --classes labels.txt --multi-label

zsl-edge evaluate ./test --distractors 20 --distractor-kind nearest

zsl-edge evaluate ./test --ways 5 --shots 1
"""

_DISTRACTORS = "Distractors"
_OF_A_RUN = ("adapt", "sequences", "gap", "motion")
_NOT_FOR_EPISODES = (
    "examples",
    "adapt",
    "sequences",
    "motion",
    "favour_unseen",
    "min_confidence",
    "multi_label",
)


class _Warnings(logging.Handler):
    """The report repeats them, since its reader may never see the terminal."""

    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.texts: list[str] = []

    def emit(self, record: logging.LogRecord) -> None:
        self.texts.append(respelt(record.getMessage(), flags))


def evaluate(
    data: Annotated[list[Path], paths("DATA")],
    options: Annotated[
        Options, taking(LabelOptions, ModelOptions, *_OF_A_RUN, without=["top_k", "closed_set", "cache"])
    ],
    as_json: AsJson = False,
    report: Annotated[
        Path | None, Option(OUTPUT, "FILE"), "Also write an HTML page with mistakes and charts."
    ] = None,
    target_precision: Annotated[
        float | None,
        Option(DECISION, "0..1", Limits(0, 1, exclusive=True)),
        "Find the --min-confidence at which this share of the labels given is right, such as 0.95.",
    ] = None,
    distractors: Annotated[
        int, Option(_DISTRACTORS, "N", Limits(0)), "Add N labels that no photo belongs to."
    ] = 0,
    distractor_kind: Annotated[
        DistractorKind, Option(_DISTRACTORS, "KIND"), "Which words: random, or nearest to the unseen classes."
    ] = DistractorKind.RANDOM,
    ways: Annotated[
        int | None,
        Option(EPISODES, "N", Limits(2)),
        f"Score random tasks of N classes; {Protocol.ways} by default.",
    ] = None,
    shots: Annotated[
        int | None,
        Option(EPISODES, "K", Limits(1)),
        f"Examples of each class in a task; {Protocol.shots} by default.",
    ] = None,
    episodes: Annotated[
        int | None, Option(EPISODES, "N", Limits(2)), f"How many tasks; {Protocol.episodes} by default."
    ] = None,
    seed: Annotated[int, Option("", "N", Limits(0)), "Picks the random distractors, or the episodes."] = 0,
) -> None:
    """Measure how often the labels are right, on photos whose classes you know.

    DATA is a folder with a folder of photos for each class, a CSV of path and label, or an xlsa17 folder.
    The class (none) is for photos that show none of the labels. With --multi-label a photo may have several.

    Accuracy is in percent, averaged over classes, and counts the best label even for an unknown photo.
    """
    log.addHandler(warnings := _Warnings())
    data = [Path(path) for path in expand_wildcards(map(str, data))]
    request, multi_label = options.request(), options.multi_label
    choice, wanted = choose_bundle(options.bundle, options.encoder), Device.parse(options.device)
    if target_precision and options.min_confidence is not None:
        raise ZslError("`target_precision` finds the `min_confidence`, so give only one of them.")
    if multi_label and distractors:
        raise ZslError("`distractors` change no tag, so leave them out.")
    if on_episodes := ways or shots or episodes:
        others = {"distractors": distractors, "report": report, "target_precision": target_precision}
        others |= {name: getattr(options, name) for name in _NOT_FOR_EPISODES}
        if name := next(filter(others.get, others), None):
            raise ZslError(
                f"`{name}` does not go with episodes, which draw labels and examples from the data."
            )
    check_report(report, [path.stat() for path in (*data, *options.files) if report])
    photos = ExamplePhotos(options.examples, request.labels, multi_label)
    test = find_tagged_photos(data, request.labels) if multi_label else TestData(data)
    if on_episodes and isinstance(test, TestData):
        test.use_inner_folders()
    embedder = open_embedder(choice, wanted, options.fast, windows=multi_label)
    description = describe_bundle(choice, embedder.bundle)
    say(f"{description}.")
    policy, request = Policy.of(embedder.bundle.manifest, options), photos.add_to(request, embedder)
    if not isinstance(test, TestData):
        of_tags = evaluate_tags(embedder, test, request, policy, target_precision, options)
        print_tag_evaluation(of_tags, as_json)
        write_report(report, partial(render_tag_report, of_tags, description, warnings.texts))
        unreadable = bool(of_tags.unreadable)
    elif on_episodes:
        protocol = Protocol(
            ways or Protocol.ways, shots or Protocol.shots, episodes or Protocol.episodes, seed
        )
        results = evaluate_episodes(embedder, test, request, protocol, policy)
        print_episodes(results, as_json)
        unreadable = bool(results.errors)
    else:
        added = Distractors(distractors, distractor_kind, seed) if distractors else None
        evaluation = run_evaluation(embedder, test, request, policy, added, options, target_precision)
        print_evaluation(evaluation, as_json)
        write_report(report, partial(render_report, evaluation, description, warnings.texts))
        unreadable = bool(evaluation.data.unreadable)
    if unreadable:
        raise typer.Exit(1)
