"""`zsl-edge search`.

accuracy: the top five COCO photos for each name that has six or more
speed:    whole commands over the cached CUB photos, once and named ten times (Linux). The encoder has random
          weights and one block, but vectors and windows of the default's size. Its text tower is a token one,
          so the cost of a new text is measured apart, with the default encoder on the COCO photos.
"""

import csv
import os
import re
import secrets
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from pathlib import Path
from unittest.mock import patch

from benchmarks import common
from benchmarks.performance.scale import WITH_PEAK
from zsl_edge import Encoder
from zsl_export.exporter import export_untrained
from zsl_export.options import ExportOptions

sys.path.append(str(Path(__file__).parents[2] / "scripts"))
from random_siglip import write_random_siglip

TOP, LEAST_PHOTOS = 5, 6


def accuracy(coco: Path) -> None:
    photos = defaultdict(set)
    with (coco / "boxes.csv").open(encoding="utf-8") as file:
        for row in csv.DictReader(file):
            photos[row["label"]].add(Path(row["path"]).name)
    names = [name for name in photos if len(photos[name]) >= LEAST_PHOTOS]
    encoder = Encoder("pretrained", windows=True, preload=False)

    def figures(whole_picture: bool = False) -> list[str]:
        hits = [
            (row.status == "ok", Path(row.source).name in photos[name])
            for name in names
            for row in encoder.search(coco / "images", text=name, top=TOP, whole_picture=whole_picture)
        ]
        groups = [
            [right for is_ok, right in hits if is_ok in kept] for kept in ({True, False}, {True}, {False})
        ]
        return [f"{sum(group)} of {len(group)}" for group in groups]

    rows = [["default", *figures()], ["--whole-picture", *figures(whole_picture=True)]]
    with patch("zsl_runtime.pipeline.search._SPARE_CANDIDATES", TOP):  # these photos would all be candidates
        rows.append([f"only {2 * TOP} candidates", *figures()])
    common.print_table([f"{len(names)} names", "right", "right of ok", "right of unknown"], rows)


def timed(*arguments: object, cache: Path | None = None) -> list[str]:
    started, before = time.perf_counter(), os.times()
    done = subprocess.run(
        [sys.executable, "-c", WITH_PEAK, "search", *map(str, arguments)],
        env=os.environ | ({"XDG_CACHE_HOME": str(cache)} if cache else {}),
        capture_output=True,
        text=True,
    )
    seconds, cpu_seconds = time.perf_counter() - started, sum(os.times()[2:4]) - sum(before[2:4])
    if done.returncode:
        raise SystemExit(done.stderr)
    counts = re.search(r"Searched ([\d,]+) .* ([\d,]+) from the cache", done.stderr).groups()
    megabytes = int(re.search(r"VmHWM:\s*(\d+)", done.stdout)[1]) * 1024 / 1e6
    return [*counts, f"{seconds:.2f}", f"{cpu_seconds:.2f}", f"{megabytes:,.0f}"]


def speed(data: Path, scratch: Path) -> None:
    bundle, cub, coco = scratch / "bundle", data / "cub", data / "coco/images"
    if not bundle.exists():
        encoder = write_random_siglip(scratch / "encoder", depth=1, side=112)
        export_untrained(bundle, ExportOptions(str(encoder)))
    by_text, new_text = ["--text", "bird"], f"a bus with the number {secrets.randbelow(10**6)} on it"
    rows = [
        [name, *timed(*arguments, "--bundle", bundle, cache=scratch / "cache")]
        for name, arguments in {
            "first": [cub, *by_text],
            "again": [cub, *by_text],
            "--whole-picture": [cub, *by_text, "--whole-picture"],
            "--like": [cub, "--like", next(cub.rglob("*.jpg"))],
            "the folder ten times": [*[cub] * 10, *by_text],
        }.items()
    ]
    for name, text in (("first", "bus"), ("a new text", new_text), ("that text again", new_text)):
        rows.append([f"default encoder, {name}", *timed(coco, "--text", text, "--bundle", "pretrained")])
    common.print_table(["Run", "pictures", "cached", "seconds", "CPU seconds", "peak memory, MB"], rows)


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("part", choices=["accuracy", "speed"])
    parser.add_argument("--keep", type=Path, help="a folder for the random encoder and its cache, to reuse")
    options = parser.parse_args()
    if options.part == "accuracy":
        accuracy(options.data / "coco")
    else:
        with tempfile.TemporaryDirectory() as scratch:
            speed(options.data, (options.keep or Path(scratch)).absolute())


if __name__ == "__main__":
    main()
