"""Time to the first row and peak memory of whole commands, beside the transformers pipeline (Linux)."""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path

from benchmarks import common
from zsl_export.options import DEFAULT_ENCODER

LABELS = [
    "tench",
    "goldfish",
    "tabby cat",
    "airliner",
    "banana",
    "pizza",
    "volcano",
    "laptop",
    "zebra",
    "canoe",
]
REPEATS, NEW_LABELS = 5, 400
ONE_NEW, MANY_NEW = "one new label", f"{NEW_LABELS} new labels"
TRANSFORMERS = f"""
import sys
from transformers import pipeline
classify = pipeline("zero-shot-image-classification", model="{DEFAULT_ENCODER}")
print(classify(sys.argv[1], candidate_labels=sys.argv[2:]), flush=True)
"""


def measure(command: list[str], environment: dict[str, str]) -> tuple[float, float]:
    """Seconds to the first line of output, and peak resident megabytes."""
    started = time.perf_counter()
    with subprocess.Popen(
        command, env=os.environ | environment, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL
    ) as process:
        process.stdout.readline()
        seconds = time.perf_counter() - started
        process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"{command} failed")
    return seconds, usage.ru_maxrss * 1024 / 1e6


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--quick", action="store_true", help="without the peer and the long runs")
    given = parser.parse_args()
    photos, names = common.imagenet(given.data).paths, common.imagenet_labels(given.data)
    with tempfile.TemporaryDirectory() as scratch:
        hub = os.environ.get("HF_HOME") or str(
            Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache"), "huggingface")
        )

        def classify(count: int, labels: list[str]) -> tuple[float, float]:
            folder = tempfile.mkdtemp(dir=scratch)
            for number, photo in zip(range(count), itertools.cycle(photos)):
                Path(folder, f"{number}.jpg").symlink_to(Path(photo).resolve())
            command = [sys.executable, "-m", "zsl_edge", "classify", folder, "--bundle", "pretrained"]
            return measure(
                [*command, "--no-cache", *(f"--label={name}" for name in labels)],
                {"XDG_CACHE_HOME": scratch, "HF_HOME": hub},
            )

        def peer() -> tuple[float, float]:
            return measure([sys.executable, "-c", TRANSFORMERS, photos[0], *LABELS], {"HF_HUB_OFFLINE": "1"})

        def median(runs: Iterable[tuple[float, float]]) -> tuple[float, ...]:
            return tuple(map(statistics.median, zip(*runs, strict=True)))

        results = {"first run, with conversion": classify(20, LABELS)}
        results[ONE_NEW] = median(classify(20, [*LABELS, f"shovel {number}"]) for number in range(REPEATS))
        results[MANY_NEW] = classify(20, [*LABELS, *(f"small {name}" for name in names[:NEW_LABELS])])
        results["warm, 20 photos"] = median(classify(20, LABELS) for _ in range(REPEATS))
        if not given.quick:
            results["transformers pipeline, one photo"] = median(peer() for _ in range(REPEATS))
            for count in (500, 5000):
                results[f"warm, {count:,} photos"] = classify(count, LABELS)
    common.print_table(
        ["Run", "first row, s", "peak memory, MB"],
        [[name, f"{seconds:.2f}", f"{megabytes:,.0f}"] for name, (seconds, megabytes) in results.items()],
    )
    each = (results[MANY_NEW][0] - results[ONE_NEW][0]) / (NEW_LABELS - 1)
    print(f"\nEach further new label takes {1000 * each:.1f} ms.")


if __name__ == "__main__":
    main()
