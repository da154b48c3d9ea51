"""The tables and the plot of speed.py."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import matplotlib
import numpy as np
from matplotlib.figure import Figure
from scipy.stats import binomtest

from benchmarks import common

DEFAULT, FAST, REFERENCE = "zsl-edge", "zsl-edge --fast", "ONNX Runtime, stock fp32 export"


@dataclass(frozen=True)
class Result:
    rates: np.ndarray  # images/s in each turn
    labels: np.ndarray
    vectors: np.ndarray


def share(hits: np.ndarray) -> np.ndarray:
    """In percent, followed by the ends of its 95% Wilson interval."""
    return 100 * np.array(
        [hits.mean(), *binomtest(int(hits.sum()), len(hits)).proportion_ci(method="wilson")]
    )


def report(results: Mapping[str, Result], truth: np.ndarray, plot: Path) -> None:
    fp32 = next(own for name, own in results.items() if name.startswith(REFERENCE))
    speed, accuracy = [], []
    for name, own in results.items():
        leads = (np.percentile(results[ours].rates / own.rates, [50, 25, 75]) for ours in (DEFAULT, FAST))
        speed.append(
            [
                name,
                f"{np.median(own.rates):.1f}",
                *("{:.2f}x ({:.2f} to {:.2f})".format(*lead) for lead in leads),
            ]
        )
        accuracy.append(
            [
                name,
                "{:.1f} ({:.1f} to {:.1f})".format(*share(own.labels == truth)),
                common.paired_change(own.labels == truth, fp32.labels == truth),
                f"{100 * np.mean(own.labels == fp32.labels):.1f}",
                f"{np.sum(own.vectors * fp32.vectors, axis=1).mean():.4f}",
            ]
        )
    common.print_table(["Runtime", "images/s", "zsl-edge is faster by (quartiles)", "with `--fast`"], speed)
    print()
    common.print_table(
        ["Runtime", "top-1, % (95% interval)", "against fp32", "same top label as fp32, %", "mean cosine"],
        accuracy,
    )
    draw(results, {"top-1, %": truth, "same top label as fp32, %": fp32.labels}, plot)


def draw(results: Mapping[str, Result], wanted_labels: Mapping[str, np.ndarray], path: Path) -> None:
    figure = Figure((10.5, 4.6), layout="constrained")
    for axes, (measure, wanted) in zip(figure.subplots(1, 2), wanted_labels.items(), strict=True):
        for (name, own), marker in zip(results.items(), "**osDv^<", strict=True):
            middle, low, high = share(own.labels == wanted)
            bars = np.maximum([[middle - low], [high - middle]], 0)
            size = 14 if name in (DEFAULT, FAST) else 6
            axes.errorbar(np.median(own.rates), middle, bars, fmt=marker, ms=size, elinewidth=0.8, label=name)
        axes.set(xlabel="images/s, files to rows", ylabel=f"{measure} (95% interval)", xlim=(0, None))
        axes.grid(alpha=0.25)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside lower center", ncols=3, frameon=False, fontsize=9
    )
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "zsl-edge"}):
        figure.savefig(path, metadata={"Date": None} if path.suffix == ".svg" else None)
