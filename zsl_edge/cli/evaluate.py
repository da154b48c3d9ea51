"""`zsl-edge evaluate`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer
from rich.cells import cell_len, set_cell_size

from zsl_edge.cli.episodes import Episodes, Shots, Ways, choose_protocol, run_episodes
from zsl_edge.cli.options import (
    Adapt,
    Attributes,
    BundleChoice,
    Classes,
    DeviceChoice,
    Examples,
    Fast,
    FavourUnseen,
    Labels,
    Prompts,
    Threshold,
    WordVectors,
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
from zsl_edge.evaluation.report import headlines, render_report
from zsl_edge.loading import choose_bundle, open_embedder
from zsl_runtime.backends.devices import AUTO, Device
from zsl_runtime.core.progress import stage
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.descriptions import table_paths
from zsl_runtime.labels.gather import gather_labels
from zsl_runtime.pipeline.decide import Policy

EXAMPLES = """Examples:

zsl-edge evaluate ./test --classes labels.txt

zsl-edge evaluate ./test_seen ./test_unseen --classes labels.txt --report report.html

zsl-edge evaluate ./test --examples ./few

zsl-edge evaluate ./test --distractors 20 --distractor-kind nearest

zsl-edge evaluate ./test --ways 5 --shots 1
"""


def evaluate(
    data: Annotated[
        list[Path],
        typer.Argument(
            metavar="DATA", help="Folders of class folders, CSVs of path and label, or an xlsa17 folder."
        ),
    ],
    classes: Classes = None,
    labels: Labels = None,
    examples: Examples = None,
    adapt: Adapt = False,
    bundle: BundleChoice = None,
    device: DeviceChoice = AUTO,
    fast: Fast = False,
    prompts: Prompts = None,
    attributes: Attributes = None,
    word_vectors: WordVectors = None,
    favour_unseen: FavourUnseen = 0,
    threshold: Threshold = Policy.threshold,
    distractors: Annotated[
        int, typer.Option(min=0, metavar="N", help="Add N words to the unseen labels. A win is a mistake.")
    ] = 0,
    distractor_kind: Annotated[
        DistractorKind, typer.Option(help="Random words, or the nearest to the unseen classes in the data.")
    ] = DistractorKind.RANDOM,
    ways: Ways = None,
    shots: Shots = None,
    episodes: Episodes = None,
    seed: Annotated[int, typer.Option(min=0, help="Picks the random distractors, or the episodes.")] = 0,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON instead of a table.")] = False,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write an HTML report.")] = None,
) -> None:
    """Measure a bundle on labelled photos. Accuracies are closed-set means over classes, in percent."""
    data = [Path(path) for path in expand_wildcards(map(str, data))]
    tables = table_paths(attributes, word_vectors)
    request = LabelRequest(gather_labels(labels, classes), prompts or (), tables, favour_unseen)
    policy, wanted = Policy(threshold=threshold), Device.parse(device)
    others = {
        "--examples": examples,
        "--adapt": adapt,
        "--distractors": distractors,
        "--favour-unseen": favour_unseen,
        "--report": report,
    }
    if protocol := choose_protocol(ways, shots, episodes, seed, others):
        run_episodes(TestData(data), bundle, wanted, fast, request, protocol, policy, as_json)
        return
    if report:
        check_output(
            report,
            [path.stat() for path in (*data, *tables.values(), classes) if path],
            (".html", ".htm"),
            "--report",
        )
    photos = ExamplePhotos(examples, request.labels)
    test, choice = TestData(data), choose_bundle(bundle)
    embedder = open_embedder(choice, wanted, fast)
    description = describe_bundle(choice, embedder.bundle)
    say(f"{description}.")
    added = Distractors(distractors, distractor_kind, seed) if distractors else None
    evaluation = run_evaluation(
        embedder, test, photos.add_to(request, embedder), policy.threshold, added, adapt
    )
    if as_json:
        print(json.dumps(evaluation.summary() | {"classes": [asdict(row) for row in evaluation.by_class()]}))
    else:
        print(*_table(evaluation), sep="\n")
    if report:
        with stage("Drawing the report", 1), replacing(report) as stream:
            stream.write(render_report(evaluation, description))
        say(f"Wrote {report}.")
    if evaluation.data.unreadable:
        raise typer.Exit(1)


def _table(evaluation: Evaluation) -> list[str]:
    """The totals come last, where they stay in view."""
    rows, summary = evaluation.by_class(), evaluation.summary()
    names = [printable(row.label) for row in rows]
    width = max(map(cell_len, ["class", *names]))
    return [
        f"{'class':<{width}}  kind    images  accuracy  unknown",
        *(
            f"{set_cell_size(name, width)}  {'seen' if row.seen else 'unseen':<6}  {row.images:>6,}  "
            f"{row.accuracy:>8.1f}  {row.unknown:>7.1f}"
            for name, row in zip(names, rows, strict=True)
        ),
        "",
        *(f"{name:<9}{figure:>6}  {meaning}" for name, figure, meaning in headlines(summary)),
    ]
