"""What `zsl-edge evaluate` prints: a table or JSON, and advice on the least confidence to ask for."""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from rich.cells import cell_len, set_cell_size

from zsl_edge.cli.terminal import say
from zsl_edge.evaluation.episodes import EpisodeResults
from zsl_edge.evaluation.evaluate import Evaluation
from zsl_edge.evaluation.precision import OperatingPoint, Tradeoff
from zsl_edge.evaluation.report import headlines
from zsl_edge.evaluation.tag_report import percent, tag_headlines
from zsl_edge.evaluation.tags import TagEvaluation
from zsl_runtime.core.display import printable


def print_evaluation(evaluation: Evaluation, as_json: bool) -> None:
    summary, results = evaluation.summary(), evaluation.by_class()
    if as_json:
        print(_json(summary, results, evaluation.tradeoff))
    else:
        # Without examples or training every class is unseen, which says nothing.
        kind = "{:<8}".format if evaluation.head.is_seen.any() else lambda _: ""
        rows = [("class", f"{kind('kind')}images  accuracy  unknown")]
        for row in results:
            figures = f"{row.images:>6,}  {row.accuracy:>8.1f}  {row.unknown:>7.1f}"
            rows.append((row.label, kind("seen" if row.seen else "unseen") + figures))
        _print_table(rows, headlines(summary))
    if advice := evaluation.tradeoff.advice():
        (say if as_json else print)(advice)


def print_tag_evaluation(evaluation: TagEvaluation, as_json: bool) -> None:
    summary, results = evaluation.summary(), evaluation.by_label()
    if as_json:
        print(_json(summary, results, evaluation.tradeoff))
    else:
        rows = [("label", "images  tagged     AP  precision  recall")]
        for row in (row for row in results if row.images or row.tagged):
            counts = f"{row.images:>6,}  {row.tagged:>6,}  {percent(row.average_precision, 1):>5}"
            rows.append((row.label, f"{counts}  {percent(row.precision):>9}  {percent(row.recall):>6}"))
        _print_table(rows, tag_headlines(summary))
    if advice := evaluation.tradeoff.advice():
        (say if as_json else print)(advice)


def print_episodes(results: EpisodeResults, as_json: bool) -> None:
    task = f"{results.ways}-way {results.shots}-shot, from {results.classes:,} classes"
    totals = [
        ("episodes", f"{results.episodes:,}", task),
        ("accuracy", f"{results.accuracy:.2f}", "the mean over episodes"),
        ("interval", f"{results.interval:.2f}", "95%, to either side of that mean"),
        ("unknown", f"{results.unknown:.1f}", "the share that classify would call unknown"),
    ]
    print(json.dumps(asdict(results)) if as_json else _totals(totals))


def _json(summary: dict[str, Any], results: Sequence[Any], tradeoff: Tradeoff) -> str:
    """Programs know by its nulls that a target was missed."""
    missed = {"min_confidence": None} if tradeoff.true_tags else asdict(OperatingPoint(None, None, 0))
    return json.dumps(
        summary | (missed if tradeoff.is_missed else {}) | {"classes": list(map(asdict, results))}
    )


def _print_table(rows: Sequence[tuple[str, str]], totals: Sequence[tuple[str, str, str]]) -> None:
    """Each row is a label and its figures. The totals come last, where they stay in view."""
    width = max(cell_len(printable(name)) for name, _ in rows)
    lines = (f"{set_cell_size(printable(name), width)}  {figures}" for name, figures in rows)
    print(*lines, "", _totals(totals), sep="\n")


def _totals(totals: Sequence[tuple[str, str, str]]) -> str:
    width = 1 + max(len(name) for name, _, _ in totals)
    return "\n".join(f"{name:<{width}}{figure:>6}  {meaning}" for name, figure, meaning in totals)
