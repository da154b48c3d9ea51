"""What `zsl-edge evaluate` prints: a table or JSON, and advice on the least confidence to ask for."""

import json
import math
from collections.abc import Iterable, Sequence
from dataclasses import asdict

from rich.cells import cell_len, set_cell_size

from zsl_edge.cli.terminal import say
from zsl_edge.evaluation.episodes import EpisodeResults
from zsl_edge.evaluation.evaluate import Evaluation
from zsl_edge.evaluation.precision import fewest_images_for
from zsl_edge.evaluation.report import headlines
from zsl_edge.evaluation.tag_report import percent, tag_headlines
from zsl_edge.evaluation.tags import TagEvaluation
from zsl_runtime.core.display import printable

_REACHED = "For a precision of {:g} on new images like these, use --min-confidence {:g}"
_NOT_REACHED = "A precision of {:g} cannot be reached with these images"


def print_evaluation(evaluation: Evaluation, as_json: bool, target: float | None) -> None:
    summary, results = evaluation.summary(), evaluation.by_class()
    if as_json:
        print(json.dumps(summary | {"classes": list(map(asdict, results))}))
    else:
        # Without examples or training every class is unseen, which says nothing.
        kind = "{:<8}".format if evaluation.head.is_seen.any() else lambda _: ""
        rows = [("class", f"{kind('kind')}images  accuracy  unknown")]
        for row in results:
            figures = f"{row.images:>6,}  {row.accuracy:>8.1f}  {row.unknown:>7.1f}"
            rows.append((row.label, kind("seen" if row.seen else "unseen") + figures))
        _print_table(rows, headlines(summary))
    if target:
        (say if as_json else print)(_advice(evaluation, target))


def print_tag_evaluation(evaluation: TagEvaluation, as_json: bool, target: float | None) -> None:
    summary, results = evaluation.summary(), evaluation.by_label()
    if as_json:
        print(json.dumps(summary | {"classes": list(map(asdict, results))}))
    else:
        rows = [("label", "images  tagged     AP  precision  recall")]
        for row in (row for row in results if row.images or row.tagged):
            counts = f"{row.images:>6,}  {row.tagged:>6,}  {percent(row.average_precision, 1):>5}"
            rows.append((row.label, f"{counts}  {percent(row.precision):>9}  {percent(row.recall):>6}"))
        _print_table(rows, tag_headlines(summary))
    if target:
        (say if as_json else print)(_tag_advice(evaluation, target))


def print_episodes(results: EpisodeResults, as_json: bool) -> None:
    task = f"{results.ways}-way {results.shots}-shot, from {results.classes:,} classes"
    totals = [
        ("episodes", f"{results.episodes:,}", task),
        ("accuracy", f"{results.accuracy:.2f}", "the mean over episodes"),
        ("interval", f"{results.interval:.2f}", "95%, to either side of that mean"),
        ("unknown", f"{results.unknown:.1f}", "the share that classify would call unknown"),
    ]
    print(json.dumps(asdict(results)) if as_json else _totals(totals, 9))


def _print_table(rows: Sequence[tuple[str, str]], totals: Iterable[tuple[str, str, str]]) -> None:
    """Each row is a label and its figures. The totals come last, where they stay in view."""
    width = max(cell_len(printable(name)) for name, _ in rows)
    lines = (f"{set_cell_size(printable(name), width)}  {figures}" for name, figures in rows)
    print(*lines, "", _totals(totals, 10), sep="\n")


def _totals(totals: Iterable[tuple[str, str, str]], width: int) -> str:
    return "\n".join(f"{name:<{width}}{figure:>6}  {meaning}" for name, figure, meaning in totals)


def _tag_advice(evaluation: TagEvaluation, target: float) -> str:
    if evaluation.min_confidence is None:
        return f"{_NOT_REACHED.format(target)}."
    recall = evaluation.summary()["recall"]
    return f"{_REACHED.format(target, evaluation.min_confidence)}. The recall is then {recall:.0%}."


def _advice(evaluation: Evaluation, target: float) -> str:
    chosen, curve = evaluation.chosen, evaluation.precision
    if chosen.min_confidence is not None:
        reached = _REACHED.format(target, chosen.min_confidence)
        return f"{reached}. It labels {chosen.coverage:.0%} of them; the rest are unknown."
    refusal, fewest = _NOT_REACHED.format(target), fewest_images_for(target)
    if not len(curve.labelled):
        return f"{refusal}: every one is unknown."
    if curve.labelled[-1] < fewest:
        return f"{refusal}: {curve.labelled[-1]:,} get a label, and it takes at least {fewest:,} to show it."
    return (
        f"{refusal}. The most that they assure is {math.floor(100 * curve.assured.max()) / 100:g}. "
        "Give --examples, or evaluate on more images."
    )
