"""The experiments of Socher et al. 2013 on CIFAR-10, with Huang word vectors. Plots go into docs/design."""

import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np

from benchmarks import common
from zsl_edge.evaluation.distractors import DistractorKind, Distractors
from zsl_edge.evaluation.evaluate import Evaluation, TestData, evaluate
from zsl_runtime.bundle import Bundle
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.label import parse_labels
from zsl_runtime.pipeline.decide import Policy

PAIRS = [("cat", "truck"), ("cat", "dog")]
GATES = {"gaussian": "Gaussian", "loop": "LoOP"}
COUNTS = range(0, 41, 2)
RANDOM_DRAWS = 5
DOCS = Path(__file__).parents[2] / "docs/design"


def linked(folder: Path, classes: list[Path]) -> Path:
    folder.mkdir()
    for source in classes:
        (folder / source.name).symlink_to(source.resolve())
    return folder


def side_accuracies(result: Evaluation) -> tuple[float, float]:
    """Seen images among the seen labels only, and unseen images among the unseen ones."""
    outcomes = result.outcomes
    of_seen = outcomes.is_seen[outcomes.truth]
    return 100 * np.mean((outcomes.best_seen == outcomes.truth)[of_seen]), outcomes.metrics().zsl


def plot_sweep(axes: plt.Axes, result: Evaluation) -> None:
    """Hard routing, as the threshold sends ever more images to the unseen labels."""
    outcomes, ranks = result.outcomes, np.argsort(np.argsort(-result.novelty)) / len(result.novelty)
    of_seen, shares = outcomes.is_seen[outcomes.truth], np.linspace(0, 1, 51)
    right = np.where(ranks < shares[:, None], outcomes.best_unseen, outcomes.best_seen) == outcomes.truth
    for name, counted in (("seen", of_seen), ("unseen", ~of_seen), ("all", np.ones_like(of_seen))):
        axes.plot(100 * shares, 100 * right[:, counted].mean(axis=1), label=f"{name} images")
    axes.axvline(100 * np.mean(result.novelty > 0), color="grey", ls=":", label="validated threshold")
    axes.set(xlabel="images called novel, %", ylim=(0, 100))


def plot_distractors(axes: plt.Axes, bundle: Bundle, folder: Path, pair: tuple[str, str]) -> None:
    """The accuracy on one unseen class's images, among the two unseen labels and the distractors."""
    test, request = TestData([folder]), LabelRequest(parse_labels(pair))

    def accuracy(count: int, kind: DistractorKind, seed: int) -> float:
        added = Distractors(count, kind, seed) if count else None
        return evaluate(Embedder(bundle), test, request, Policy(), added).summary()["zsl"]

    for kind, draws in ((DistractorKind.RANDOM, RANDOM_DRAWS), (DistractorKind.NEAREST, 1)):
        curve = [np.mean([accuracy(count, kind, seed) for seed in range(draws)]) for count in COUNTS]
        axes.plot(COUNTS, curve, marker=".", label=f"{kind.value} words")
        print(f"{test.classes[0].name}, {kind.value}: " + " ".join(f"{own:.0f}" for own in curve))
    axes.set(title=f"{test.classes[0].name} images", xlabel="distractors", ylim=(0, 102))


def main() -> None:
    data = common.arguments(__doc__).parse_args().data
    cifar, rows = data / "cifar10", []
    plt.rcParams.update(
        {"svg.fonttype": "none", "svg.hashsalt": "zsl-edge", "axes.grid": True, "grid.alpha": 0.3}
    )
    sweeps, sweep_axes = plt.subplots(2, 2, figsize=(9, 6), layout="constrained")
    distractors, distractor_axes = plt.subplots(1, 2, figsize=(9, 3.2), layout="constrained")
    for pair, row_axes in zip(PAIRS, sweep_axes, strict=True):
        with tempfile.TemporaryDirectory() as folder:
            scratch, title = Path(folder), " and ".join(pair)
            seen = linked(
                scratch / "seen", [own for own in (cifar / "train").iterdir() if own.name not in pair]
            )
            options = ["--model=cmt", "--data", seen, "--word-vectors", data / "words/huang50.txt"]
            for (gate, name), axes in zip(GATES.items(), row_axes, strict=True):
                common.train_and_export(scratch / "bundle", *options, "--gate", gate, "--routing=weighted")
                bundle = Bundle.open(scratch / "bundle")
                result = evaluate(Embedder(bundle), TestData([cifar / "test"]), LabelRequest(), Policy())
                summary = result.summary()
                figures = (
                    *side_accuracies(result),
                    *(summary[key] for key in ("seen", "unseen", "accuracy")),
                )
                rows.append([title, name, *(f"{own:.1f}" for own in figures), f"{summary['gate_auroc']:.2f}"])
                plot_sweep(axes, result)
                axes.set(title=f"{name} gate; {title} unseen")
            if pair == PAIRS[0]:
                for name, axes in zip(pair, distractor_axes, strict=True):
                    plot_distractors(axes, bundle, linked(scratch / name, [cifar / "test" / name]), pair)
    common.print_table(["Unseen", "Gate", "seen only", "unseen only", "S", "U", "all", "AUROC"], rows)
    for figure, name in ((sweeps, "threshold-sweep.svg"), (distractors, "distractors.svg")):
        figure.axes[0].legend()
        figure.supylabel("accuracy, %")
        figure.savefig(DOCS / name, metadata={"Date": None})


if __name__ == "__main__":
    main()
