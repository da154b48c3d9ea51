"""Files to rows on the ImageNet photos with 1,000 labels: speed and accuracy beside other runtimes.

Models are loaded and labels encoded before the clock starts. Peers decode on threads, batch, and each
gets the batch size at which it is fastest.
"""

import io
import json
import time
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

from benchmarks import common
from benchmarks.performance import camera_files, peers, speed_report
from zsl_edge import Classifier
from zsl_export.graphs.builder import graph_file
from zsl_runtime.backends.cpu import OnnxRuntimeCpu
from zsl_runtime.core.arrays import unit_length
from zsl_runtime.core.parallel import map_in_order
from zsl_runtime.pipeline.writers import jsonl_writer

# Paths to each one's top label, and its vector if that comes for free.
Contender = Callable[[Sequence[str]], list[tuple[str, np.ndarray | None]]]

OURS = {speed_report.DEFAULT: False, speed_report.FAST: True}
BATCH_SIZES = (1, 4, 10)
TUNING_PHOTOS, TUNING_TURNS = 40, 3
PHOTOS_A_TURN = 100
CAMERA_TURNS = 3
CALIBRATION_PHOTOS = 300  # NNCF's default
# Products with weights (12 blocks of 12 x 768^2) and of attention, for 196 tokens.
OPERATIONS_AN_IMAGE = 2 * 12 * 196 * (12 * 768**2 + 2 * 196 * 768)


def zsl_edge(labels: list[str], fast: bool) -> Contender:
    classifier = Classifier(labels, bundle="pretrained", fast=fast, cache=False)

    def classify(paths: Sequence[str]) -> list[tuple[str, None]]:
        write, answers = jsonl_writer(io.StringIO()), []
        for row in classifier.classify(paths):
            write(row)
            answers.append((row.top[0].label, None))
        return answers

    return classify


def vectors_behind_rows(labels: list[str], fast: bool, paths: Sequence[str]) -> np.ndarray:
    vectors, classifier = [], Classifier(labels, bundle="pretrained", fast=fast)
    list(classifier.classify(paths, on_vector=lambda _, vector: vectors.append(vector)))
    return np.stack(vectors)


def peer_pixels(paths: Sequence[str]) -> np.ndarray:
    images = [Image.open(path).convert("RGB").resize((224, 224), Image.Resampling.BILINEAR) for path in paths]
    return np.ascontiguousarray(np.stack(images).transpose(0, 3, 1, 2), np.float32) / 127.5 - 1


def with_peer(peer: peers.Peer, batch_size: int, labels: list[str], vectors: np.ndarray) -> Contender:
    def classify(paths: Sequence[str]) -> list[tuple[str, np.ndarray]]:
        groups = [paths[start : start + batch_size] for start in range(0, len(paths), batch_size)]
        rows, answers = io.StringIO(), []
        for group, output in zip(groups, peer(map_in_order(peer_pixels, groups)), strict=True):
            for path, vector, index in zip(group, output, (output @ vectors.T).argmax(axis=1), strict=True):
                print(json.dumps({"source": path, "label": labels[index]}), file=rows)
                answers.append((labels[index], vector))
        return answers

    return classify


def timed(contender: Contender, paths: Sequence[str]) -> tuple[float, list[tuple[str, np.ndarray | None]]]:
    started = time.perf_counter()
    answers = contender(paths)
    return len(paths) / (time.perf_counter() - started), answers


def tuned_peers(work: Path, labels: list[str], paths: Sequence[str]) -> dict[str, Contender]:
    vectors, stock = common.text_vectors(common.pretrained(), labels), work / peers.STOCK
    builders = {
        "OpenVINO, calibrated int8": partial(peers.open_vino, work / peers.CALIBRATED),
        "OpenVINO, int8 weights": partial(peers.open_vino, work / peers.INT8_WEIGHTS),
        "OpenVINO, default precision": partial(peers.open_vino, stock),
        "PyTorch bf16": lambda _: peers.pytorch_bf16(),
        speed_report.REFERENCE: lambda _: peers.onnx_runtime(stock, one_run_a_core=False),
        "ONNX Runtime, one run a core": lambda _: peers.onnx_runtime(stock, one_run_a_core=True),
    }
    tuned = {}
    for name, build in builders.items():
        size, contender = at_best_batch_size(build, labels, vectors, paths)
        tuned[f"{name} (batch {size})"] = contender
    return tuned


def at_best_batch_size(
    build: Callable[[int], peers.Peer], labels: list[str], vectors: np.ndarray, paths: Sequence[str]
) -> tuple[int, Contender]:
    trials = {size: with_peer(build(size), size, labels, vectors) for size in BATCH_SIZES}
    turns = [
        [timed(trial, paths[:TUNING_PHOTOS])[0] for trial in trials.values()] for _ in range(TUNING_TURNS)
    ]
    size = BATCH_SIZES[np.mean(turns[1:], axis=0).argmax()]  # the first turn warms up
    return size, trials[size]


def camera_table(contenders: Mapping[str, Contender], work: Path, small: Sequence[str]) -> None:
    rows = []
    for paths in camera_files.write(work, small):
        cosines = camera_files.cosines_to_full_decode(paths)
        row = [f"{np.mean([Path(path).stat().st_size for path in paths]) / 1e6:.1f} MB"]
        for name in OURS:
            turns = [
                [timed(contenders[name], files)[0] for files in (paths, small)] for _ in range(CAMERA_TURNS)
            ]
            large_rates, small_rates = np.transpose(turns)
            row.append(f"{np.median(large_rates):.1f} ({np.median(large_rates / small_rates):.0%})")
        rows.append([*row, f"{cosines.mean():.4f} ({cosines.min():.4f})"])
    rates = [f"{name}: images/s (of its rate for small files)" for name in OURS]
    common.print_table(["12-megapixel JPEGs", *rates, "cosine to the full decode, mean (least)"], rows)


def int8_limit(folder: Path) -> float:
    """Images/s if every operation ran at the best rate of a bare int8 product on all cores."""
    rates = []
    for tokens in (196, 392, 1568):
        weight = np.random.default_rng(0).integers(-127, 128, (768, 3072), np.int8)
        with graph_file(folder / "product.onnx", 20) as graph:
            sums = graph.op("MatMulInteger", graph.input("x", np.uint8, [tokens, 768]), weight, np.uint8(128))
            graph.output(graph.op("Cast", graph.op("Slice", sums, [0], [1]), to=1), [1, 3072])
        product, inputs = OnnxRuntimeCpu(folder / "product.onnx"), [np.ones((tokens, 768), np.uint8)] * 600
        started = time.perf_counter()
        list(map_in_order(product.run, inputs))
        rates.append(2 * tokens * weight.size * len(inputs) / (time.perf_counter() - started))
    return max(rates) / OPERATIONS_AN_IMAGE


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("work", type=Path, help="keeps the peers' models and the large photos between runs")
    parser.add_argument(
        "--prepare", action="store_true", help="only fill that folder; it needs no idle machine"
    )
    parser.add_argument("--rounds", type=int, default=1)
    whole_batches = range(20, 501, 20)
    parser.add_argument("--photos", type=int, choices=whole_batches, help="only so many, to try the script")
    parser.add_argument("--plot", type=Path, default=Path("accuracy-speed.svg"))
    options = parser.parse_args()
    photos, labels = common.imagenet(options.data), common.imagenet_labels(options.data)
    paths, work = photos.paths[: options.photos], options.work
    work.mkdir(parents=True, exist_ok=True)
    birds = np.random.default_rng(0).permutation(common.class_folders(options.data / "cub/train").paths)
    peers.prepare(work, lambda: (peer_pixels([path]) for path in birds[:CALIBRATION_PHOTOS]))
    camera_files.write(work, paths[: camera_files.COUNT])
    our_vectors = {name: vectors_behind_rows(labels, fast, paths) for name, fast in OURS.items()}
    if options.prepare:
        return

    threadpool_limits(1, "blas")  # NumPy's idle threads would take time from the peers
    contenders = {name: zsl_edge(labels, fast) for name, fast in OURS.items()}
    contenders |= tuned_peers(work, labels, paths)
    # Short turns, compared turn by turn, cancel the drift of a shared machine.
    rates, answers = defaultdict(list), defaultdict(list)
    for start in list(range(0, len(paths), PHOTOS_A_TURN)) * options.rounds:
        for name, contender in contenders.items():
            rate, own = timed(contender, paths[start : start + PHOTOS_A_TURN])
            rates[name].append(rate)
            answers[name] += own
    results = {}
    for name, own in answers.items():
        best, vectors = zip(*own[: len(paths)], strict=True)
        unit = our_vectors[name] if name in OURS else unit_length(np.stack(vectors))
        results[name] = speed_report.Result(np.array(rates[name]), np.array(best), unit)
    speed_report.report(results, np.array(photos.truth[: len(paths)]), options.plot)

    limit, ours = int8_limit(work), np.median(rates[speed_report.DEFAULT])
    print(
        f"\nint8 limit without merging: {limit:.1f} images/s, of which zsl-edge reaches {ours / limit:.0%}\n"
    )
    camera_table(contenders, work, paths[: camera_files.COUNT])


if __name__ == "__main__":
    main()
