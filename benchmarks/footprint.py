"""Time to the first row and peak memory of whole commands, beside the transformers pipeline (Linux)."""

import itertools
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import common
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
REPEATS = 5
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
    photos = common.imagenet(common.arguments(__doc__).parse_args().data).paths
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

        results = {"first run, with conversion": classify(20, LABELS)}
        results["one new label"] = classify(20, [*LABELS, "snow shovel"])
        turns = [(classify(20, LABELS), peer()) for _ in range(REPEATS)]
        for name, runs in zip(
            ("warm, 20 photos", "transformers pipeline, one photo"), zip(*turns, strict=True), strict=True
        ):
            results[name] = tuple(map(statistics.median, zip(*runs, strict=True)))
        for count in (500, 5000):
            results[f"warm, {count:,} photos"] = classify(count, LABELS)
    common.print_table(
        ["Run", "first row, s", "peak memory, MB"],
        [[name, f"{seconds:.2f}", f"{megabytes:,.0f}"] for name, (seconds, megabytes) in results.items()],
    )
    share = statistics.median(ours[0] / theirs[0] for ours, theirs in turns)
    print(f"\nA warm run gives its first row in {share:.0%} of the time that transformers needs.")


if __name__ == "__main__":
    main()
