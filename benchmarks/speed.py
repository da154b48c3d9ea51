"""Files to rows on the ImageNet photos with 1,000 labels, beside other runtimes in the same run.

Models are loaded and labels encoded before the clock starts. Peers decode on threads, batch, and each
gets the batch size at which it is fastest.
"""

import io
import json
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

import numpy as np
from PIL import Image
from threadpoolctl import threadpool_limits

import common
import peers
from zsl_edge import Classifier
from zsl_export.graph import graph_file
from zsl_runtime.backend import OnnxRuntimeCpu
from zsl_runtime.parallel import map_in_order
from zsl_runtime.writers import jsonl_writer

Contender = Callable[[Sequence[str]], list[str]]  # paths to top labels

BATCH_SIZES = (1, 4, 10)
TUNING_PHOTOS, TUNING_TURNS = 40, 4
PHOTOS_A_TURN = 100
# Products with weights (12 blocks of 12 x 768^2) and of attention, for 196 tokens.
OPERATIONS_AN_IMAGE = 2 * 12 * 196 * (12 * 768**2 + 2 * 196 * 768)


def zsl_edge(labels: list[str]) -> Contender:
    classifier = Classifier(labels, bundle="pretrained", cache=False)

    def classify(paths: Sequence[str]) -> list[str]:
        write, best = jsonl_writer(io.StringIO()), []
        for row in classifier.classify(paths):
            write(row)
            best.append(row.top[0].label)
        return best

    return classify


def with_peer(peer: peers.Peer, batch_size: int, labels: list[str], vectors: np.ndarray) -> Contender:
    def load(paths: Sequence[str]) -> np.ndarray:
        images = [
            Image.open(path).convert("RGB").resize((224, 224), Image.Resampling.BILINEAR) for path in paths
        ]
        return np.ascontiguousarray(np.stack(images).transpose(0, 3, 1, 2), np.float32) / 127.5 - 1

    def classify(paths: Sequence[str]) -> list[str]:
        groups = [paths[start : start + batch_size] for start in range(0, len(paths), batch_size)]
        rows, best = io.StringIO(), []
        for group, output in zip(groups, peer(map_in_order(load, groups)), strict=True):
            for path, index in zip(group, (output @ vectors.T).argmax(axis=1), strict=True):
                print(json.dumps({"source": path, "label": labels[index]}), file=rows)
                best.append(labels[index])
        return best

    return classify


def timed(contender: Contender, paths: Sequence[str]) -> tuple[float, list[str]]:
    started = time.perf_counter()
    best = contender(paths)
    return len(paths) / (time.perf_counter() - started), best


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
    parser.add_argument("--rounds", type=int, default=2)
    options = parser.parse_args()
    photos, labels = common.imagenet(options.data), common.imagenet_labels(options.data)
    vectors = common.text_vectors(common.pretrained(), labels)
    threadpool_limits(1, "blas")  # NumPy's idle threads would take time from the peers

    contenders = {"zsl-edge int8": zsl_edge(labels)}
    with tempfile.TemporaryDirectory() as scratch:
        stock = Path(scratch, "stock.onnx")
        peers.export_stock_onnx(stock)
        builders = {
            "OpenVINO, int8 weights": partial(peers.open_vino, stock, int8_weights=True),
            "OpenVINO, default precision": partial(peers.open_vino, stock, int8_weights=False),
            "PyTorch bf16": lambda _: peers.pytorch_bf16(),
            "stock fp32 export, ONNX Runtime": lambda _: peers.onnx_runtime(stock, one_run_a_core=False),
            "the same, one run a core": lambda _: peers.onnx_runtime(stock, one_run_a_core=True),
        }
        for name, build in builders.items():
            trials = {size: with_peer(build(size), size, labels, vectors) for size in BATCH_SIZES}
            turns = [
                [timed(trial, photos.paths[:TUNING_PHOTOS])[0] for trial in trials.values()]
                for _ in range(TUNING_TURNS)
            ]
            size = BATCH_SIZES[np.median(turns[1:], axis=0).argmax()]  # the first turn warms up
            contenders[f"{name} (batch {size})"] = trials[size]

        # Short turns, compared turn by turn, cancel the drift of a shared machine.
        rates, best = defaultdict(list), defaultdict(list)
        for start in list(range(0, len(photos.paths), PHOTOS_A_TURN)) * options.rounds:
            for name, contender in contenders.items():
                rate, labelled = timed(contender, photos.paths[start : start + PHOTOS_A_TURN])
                rates[name].append(rate)
                best[name] += labelled
        limit = int8_limit(Path(scratch))

    ours = np.array(rates["zsl-edge int8"])
    common.print_table(
        ["Runtime", "images/s", "zsl-edge is faster by (quartiles)", "top-1"],
        [
            [
                name,
                f"{np.median(own):.1f}",
                "{:.2f}x ({:.2f} to {:.2f})".format(*np.percentile(ours / own, [50, 25, 75])),
                f"{np.mean(np.array(best[name]) == photos.truth * options.rounds):.1%}",
            ]
            for name, own in rates.items()
        ],
    )
    print(f"\nint8 limit: {limit:.1f} images/s, of which zsl-edge reaches {np.median(ours) / limit:.0%}")


if __name__ == "__main__":
    main()
