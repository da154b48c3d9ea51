"""The default, `--fast` and the large model side by side, and the base model as the large one's draft.

Vectors come from the cache, so only the first run is slow: over an hour of one core with the large model.
"""

import csv
import logging
import statistics
import sys
import tempfile
import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np

from benchmarks import common
from benchmarks.performance import footprint
from zsl_edge import Classifier, Encoder, Row
from zsl_edge.api.encoder import embedder_of
from zsl_export.model_files import ModelFiles
from zsl_export.options import DEFAULT_ENCODER
from zsl_export.siglip.encoders import write_fp32_image_graph
from zsl_export.siglip.weights import Siglip
from zsl_runtime.backends.cpu import OnnxRuntimeCpu
from zsl_runtime.core.arrays import unit_length
from zsl_runtime.media.decode import decode

PARTS = ["speed", "imagenet", "traps", "cub", "fp32", "draft"]
EMPTY = "empty"
TIMED_EVERY, ROUNDS = 10, 3
DRAFT_MARGINS = (1, 2, 3, 4)  # in logits


@dataclass(frozen=True)
class Tier:
    encoder: str = DEFAULT_ENCODER
    fast: bool = False

    @property
    def options(self) -> list[str]:
        return [f"--encoder={self.encoder}", *["--fast"] * self.fast]


TIERS = {"default": Tier(), "fast": Tier(fast=True), "large": Tier("google/siglip2-large-patch16-256")}


@cache
def encoder_of(tier: Tier) -> Encoder:
    return Encoder(encoder=tier.encoder, fast=tier.fast, preload=False)


@cache
def rows_of(
    tier: Tier, labels: tuple[str, ...], paths: tuple[str, ...], examples: Path | None = None
) -> list[Row]:
    return list(Classifier(labels, examples=examples, encoder=encoder_of(tier), top_k=2).classify(paths))


def best_labels(rows: Iterable[Row]) -> np.ndarray:
    return np.array([row.top[0].label for row in rows])


def answers(rows: Iterable[Row]) -> np.ndarray:
    return np.array([row.label or "" for row in rows])


def percent(flags: np.ndarray) -> str:
    return f"{100 * np.mean(flags):.1f}"


def write_table(path: Path, photos: Iterable[tuple[str, str]]) -> Path:
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([("path", "label"), *((Path(p).resolve(), name) for p, name in photos)])
    return path


def warm_start(tier: Tier, paths: Sequence[str]) -> list[str]:
    """The seconds to a command's first row, and its peak memory."""
    command = [sys.executable, "-m", "zsl_edge", "classify", *paths, "--no-cache", *tier.options]
    command += [f"--label={name}" for name in footprint.LABELS]
    footprint.measure(command, {})  # converts the model and encodes the labels
    seconds, megabytes = footprint.measure(command, {})
    return [f"{seconds:.2f}", f"{megabytes:,.0f}"]


def speed(tiers: Sequence[Tier], data: Path) -> Iterator[list[str]]:
    """Files to rows with ten labels and no cache, by turns."""
    paths = common.imagenet(data).paths[::TIMED_EVERY]
    starts = [warm_start(tier, paths[:8]) for tier in tiers]  # first: a child's peak is at least its parent's
    classifiers = {
        tier: Classifier(footprint.LABELS, encoder=tier.encoder, fast=tier.fast, cache=False)
        for tier in tiers
    }
    rates, costs = ({tier: [] for tier in tiers} for _ in range(2))
    for tier in list(tiers) * ROUNDS:
        started, used = time.perf_counter(), time.process_time()
        count = sum(1 for _ in classifiers[tier].classify(paths))
        rates[tier].append(count / (time.perf_counter() - started))
        costs[tier].append(1000 * (time.process_time() - used) / count)
    for tier, start in zip(tiers, starts, strict=True):
        yield [f"{statistics.median(rates[tier]):.1f}", f"{statistics.median(costs[tier]):.0f}", *start]


def with_all_labels(tier: Tier, data: Path) -> list[Row]:
    return rows_of(tier, tuple(common.imagenet_labels(data)), tuple(common.imagenet(data).paths))


def with_ten_labels(tier: Tier, data: Path) -> tuple[list[Row], np.ndarray, np.ndarray]:
    """The rows of 50 lists, which name each photo once, with their truth and whether that is listed.

    The odd photos only, since the even ones chose the constants of `fit`.
    """
    photos = common.imagenet(data)
    paths, truth = tuple(photos.paths[1::2]), photos.truth[1::2]
    lists = np.random.default_rng(0).permutation(photos.truth).reshape(-1, 10).tolist()
    rows = [row for labels in lists for row in rows_of(tier, tuple(labels), paths)]
    return rows, np.tile(truth, len(lists)), np.concatenate([np.isin(truth, labels) for labels in lists])


def imagenet(tier: Tier, data: Path) -> list[str]:
    right, default_right = (
        best_labels(with_all_labels(each, data)) == common.imagenet(data).truth for each in (tier, Tier())
    )
    rows, _, is_listed = with_ten_labels(tier, data)
    is_kept = answers(rows) != ""
    change = common.paired_change(right, default_right)
    return [percent(right), change, percent(is_kept[is_listed]), percent(~is_kept[~is_listed])]


def trap_rows(tier: Tier, data: Path, examples: Path | None = None) -> tuple[list[Row], np.ndarray]:
    photos = common.class_folders(data / "traps/test")
    labels = (data / "traps/labels.txt").read_text("utf-8").splitlines()
    return rows_of(tier, tuple(labels), tuple(photos.paths), examples), np.array(photos.truth)


def traps(tier: Tier, data: Path, scratch: Path) -> list[str]:
    """The examples are all training frames that show something."""
    known = common.class_folders(data / "traps/train")
    animals = (pair for pair in zip(known.paths, known.truth, strict=True) if pair[1] != EMPTY)
    cells = []
    for examples in (None, write_table(scratch / "examples.csv", animals)):
        rows, truth = trap_rows(tier, data, examples)
        is_kept, is_animal = answers(rows) != "", truth != EMPTY
        right = best_labels(rows) == truth
        cells += map(percent, (right[is_animal], is_kept[is_animal], ~is_kept[~is_animal]))
    return cells


def cub(tier: Tier, data: Path, scratch: Path, most_a_class: Sequence[int | None]) -> list[str]:
    """`fused` with names and attributes, as in cub.py."""
    root, tables = data / "cub", []
    for part, most in zip(("train", "test_seen", "test_unseen"), most_a_class, strict=True):
        photos = common.class_folders(root / part, most)
        tables.append(write_table(scratch / f"{part}.csv", zip(photos.paths, photos.truth, strict=True)))
    labels, checkpoint, bundle = (
        ("--classes", root / "labels.txt"),
        scratch / "checkpoint",
        scratch / "bundle",
    )
    described = *labels, "--prompt", common.BIRD_PROMPT, "--attributes", root / "attributes.csv"
    common.zsl_edge(
        "train", "--encoder", tier.encoder, "--data", tables[0], *described, "--output", checkpoint
    )
    common.zsl_edge("export", "--checkpoint", checkpoint, "--output", bundle, *tier.options)
    result = common.evaluate(bundle, *tables[1:], *labels)
    return [f"{result[key]:.1f}" for key in ("zsl", "unseen", "seen", "harmonic", "unknown")]


def against_fp32(tier: Tier, data: Path, scratch: Path) -> list[str]:
    """Cosines for ImageNet photos and for smooth satellite tiles. The same label of 1,000 for the former."""
    model, graph = Siglip(ModelFiles(tier.encoder)), scratch / "fp32.onnx"
    write_fp32_image_graph(model, graph, {}, lambda: None)
    backend, encoder = OnnxRuntimeCpu(graph), encoder_of(tier)

    def int8_and_fp32(paths: list[str]) -> np.ndarray:
        exact = [backend.run(decode(path, model.image_recipe())[None])[0] for path in paths]
        return np.array([[item.vector for item in encoder.embed_images(paths)], unit_length(np.array(exact))])

    photos = int8_and_fp32(common.imagenet(data).paths[::5])
    tiles = int8_and_fp32(common.class_folders(data / "eurosat/test", 2).paths)
    names = common.text_vectors(embedder_of(encoder).bundle, common.imagenet_labels(data))
    cosines = (np.sum(int8 * exact, axis=1) for int8, exact in (photos, tiles))
    is_same = np.equal(*(photos @ names.T).argmax(axis=2))
    return [*(f"{some.mean():.4f} ({some.min():.4f})" for some in cosines), percent(is_same)]


def leads(rows: Sequence[Row]) -> np.ndarray:
    """How far, in logits, each row is from another answer."""
    first, second, fit = np.array([(row.top[0].score, row.top[1].score, row.fit) for row in rows]).T
    with np.errstate(divide="ignore"):
        over_threshold, over_rival = np.log(fit / (1 - fit)), np.log(first / second)
    return np.where(over_threshold < 0, -over_threshold, np.minimum(over_threshold, over_rival))


def drafts(data: Path, cost: float) -> Iterator[list[str]]:
    """The base model answers, and the large one takes its close calls. `cost` is of one against the other."""
    both = TIERS["default"], TIERS["large"]
    tens = [with_ten_labels(tier, data) for tier in both]
    _, ten_truth, is_listed = tens[0]
    trap_truth = trap_rows(both[0], data)[1]
    tasks = {
        "1,000 labels": ([with_all_labels(tier, data) for tier in both], common.imagenet(data).truth),
        "10 labels, listed": ([np.array(rows)[is_listed] for rows, *_ in tens], ten_truth[is_listed]),
        "10 labels, outsiders": ([np.array(rows)[~is_listed] for rows, *_ in tens], ""),
        "traps": ([trap_rows(tier, data)[0] for tier in both], np.where(trap_truth == EMPTY, "", trap_truth)),
    }
    for name, ((base, large), truth) in tasks.items():
        for margin in (0, *DRAFT_MARGINS, np.inf):
            is_close = leads(base) < margin if margin < np.inf else np.ones(len(base), bool)
            answer = np.where(is_close, answers(large), answers(base))
            shares = is_close, answer == answers(large), answer == truth
            yield [name, margin, *map(percent, shares), f"{cost / (1 + cost * is_close.mean()):.2f}"]


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--only", choices=PARTS, nargs="+", default=PARTS)
    parser.add_argument("--tiers", choices=TIERS, nargs="+", default=list(TIERS))
    parser.add_argument(
        "--cub-photos", type=int, nargs=3, default=[None] * 3, help="a class: training, seen and unseen"
    )
    parser.add_argument("--cost", type=float, default=5, help="the large model's time over the base model's")
    options = parser.parse_args()
    data, tiers = options.data, [TIERS[name] for name in options.tiers]
    logging.disable()
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        tables = {
            "speed": ("images/s; CPU ms an image; first row, s; peak MB", speed(tiers, data)),
            "imagenet": (
                "top-1 of 1,000; against the default; of 10: kept; rejected",
                (imagenet(tier, data) for tier in tiers),
            ),
            "traps": (
                "names: top-1; kept; empty rejected; examples: top-1; kept; empty rejected",
                (traps(tier, data, scratch) for tier in tiers),
            ),
            "cub": (
                "ZSL; U; S; H; unknown",
                (cub(tier, data, scratch, options.cub_photos) for tier in tiers),
            ),
            "fp32": (
                "cosine, photos (least); tiles; same label",
                (against_fp32(tier, data, scratch) for tier in tiers),
            ),
        }
        for part, (header, rows) in tables.items():
            if part in options.only:
                named = ([name, *cells] for name, cells in zip(options.tiers, rows, strict=True))
                common.print_table([part, *header.split("; ")], named)
                print()
    if "draft" in options.only:
        header = "draft; margin; % run twice; % as the large model; % right; speed against the large model"
        common.print_table(header.split("; "), drafts(data, options.cost))


if __name__ == "__main__":
    main()
