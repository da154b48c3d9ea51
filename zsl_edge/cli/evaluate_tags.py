"""What `zsl-edge evaluate --multi-label` prints."""

import json
from dataclasses import asdict

from rich.cells import cell_len, set_cell_size

from zsl_edge.cli.terminal import say
from zsl_edge.display import printable
from zsl_edge.evaluation.tag_report import percent, tag_headlines
from zsl_edge.evaluation.tags import TagEvaluation


def print_tag_evaluation(evaluation: TagEvaluation, as_json: bool, target_precision: float | None) -> None:
    summary, results = evaluation.summary(), evaluation.by_label()
    if as_json:
        print(json.dumps(summary | {"classes": list(map(asdict, results))}))
    else:
        rows = [(printable(row.label), row) for row in results if row.images or row.tagged]
        width = max(map(cell_len, ["label", *(name for name, _ in rows)]))
        print(f"{'label':<{width}}  images  tagged     AP  precision  recall")
        for name, row in rows:
            counts, mean = f"{row.images:>6,}  {row.tagged:>6,}", percent(row.average_precision, 1)
            shares = f"{mean:>5}  {percent(row.precision):>9}  {percent(row.recall):>6}"
            print(f"{set_cell_size(name, width)}  {counts}  {shares}")
        print(
            "", *(f"{name:<10}{figure:>6}  {text}" for name, figure, text in tag_headlines(summary)), sep="\n"
        )
    if target_precision:
        (say if as_json else print)(
            f"A precision of {target_precision:g} cannot be reached with these images."
            if evaluation.min_confidence is None
            else f"For a precision of {target_precision:g} on new images like these, use --min-confidence "
            f"{evaluation.min_confidence:g}. The recall is then {summary['recall']:.0%}."
        )
