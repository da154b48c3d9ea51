"""Large jobs, as whole commands with a cache of their own (Linux).

again:  a first run over the CUB photos against later ones with other labels
memory: peak memory from 50,000 to 500,000 files, with a tiny encoder
labels: 20,000 labels against 200, with an encoder whose vectors have the default's size
"""

import itertools
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

from benchmarks import common
from zsl_export.exporter import export_untrained
from zsl_export.options import ExportOptions

sys.path.append(str(Path(__file__).parents[2] / "scripts"))
from random_siglip import write_random_siglip

# From the process itself: its parent's peak would count in what wait4 reports.
WITH_PEAK = """
import atexit, pathlib
atexit.register(lambda: print(pathlib.Path("/proc/self/status").read_text()))
import zsl_edge.__main__
"""
FILES_A_FOLDER = 1000


@dataclass(frozen=True)
class Run:
    rows: int
    rate: float  # as the summary gives it, which leaves out the start
    seconds: float
    cpu_seconds: float
    megabytes: float

    def cells(self) -> list[str]:
        figures = [self.rate, self.rows / self.seconds, self.seconds, self.cpu_seconds]
        return [*(f"{figure:,.1f}" for figure in figures), f"{self.megabytes:,.0f}"]


HEADER = ["Run", "images/s", "with the start", "seconds", "CPU seconds", "peak memory, MB"]


def classify(scratch: Path, bundle: Path, photos: Path, labels: list[str]) -> Run:
    (scratch / "labels.txt").write_text("\n".join(labels), "utf-8")
    options = ["--bundle", bundle, "--classes", scratch / "labels.txt", "--output", scratch / "rows.jsonl"]
    started, before = time.perf_counter(), os.times()
    done = subprocess.run(
        [sys.executable, "-c", WITH_PEAK, "classify", photos, *options],
        env=os.environ | {"XDG_CACHE_HOME": str(scratch / "cache")},
        capture_output=True,
        text=True,
    )
    seconds, after = time.perf_counter() - started, os.times()
    if done.returncode:
        raise SystemExit(done.stderr)
    rows, rate = re.search(r"([\d,]+) rows:.* ([\d.]+) images/s", done.stderr).groups()
    kilobytes = int(re.search(r"VmHWM:\s*(\d+)", done.stdout)[1])
    cpu_seconds = sum(after[2:4]) - sum(before[2:4])
    return Run(int(rows.replace(",", "")), float(rate), seconds, cpu_seconds, kilobytes * 1024 / 1e6)


def again(scratch: Path, data: Path, most: int | None) -> None:
    photos = data / "cub"
    birds = (photos / "labels.txt").read_text("utf-8").splitlines()[:most]
    if most:
        paths, photos = sorted(photos.rglob("*.jpg"))[:most], scratch / "photos"
        photos.mkdir()
        for path in paths:
            shutil.copy(path, photos)
    bundle, others = common.pretrained().folder, common.imagenet_labels(data)[: len(birds)]
    runs = {
        name: classify(scratch, bundle, photos, labels)
        for name, labels in {
            f"first, {len(birds)} labels": birds,
            "10 new labels": common.imagenet_labels(data)[-10:],
            f"{len(others)} new labels": others,
            f"those {len(others)} again": others,
        }.items()
    }
    first = next(iter(runs.values()))
    common.print_table(
        [*HEADER, "against the first", "with the start"],
        [
            [name, *run.cells(), f"{run.rate / first.rate:.0f}x", f"{first.seconds / run.seconds:.0f}x"]
            for name, run in runs.items()
        ],
    )
    size = (scratch / "cache/zsl-edge/images/vectors.sqlite").stat().st_size
    print(f"\n{first.rows:,} photos; the cache takes {size / first.rows:,.0f} bytes for each.")


def tiny_bundle(scratch: Path, width: int) -> Path:
    encoder = write_random_siglip(scratch / "encoder", width, depth=1, side=16)
    return export_untrained(scratch / "bundle", ExportOptions(str(encoder))).folder


def write_files(folder: Path, numbers: range) -> Path:
    """Pictures of two pixels, no two the same."""
    folder.mkdir(exist_ok=True)
    for number in numbers:
        (folder / f"IMG_{number:08}.ppm").write_bytes(b"P6 2 1 255\n" + number.to_bytes(6, "big"))
    return folder


def memory(scratch: Path, most: int) -> None:
    bundle, labels, rows = tiny_bundle(scratch, 64), ["cat", "dog"], []
    for start, count in itertools.pairwise([0, most // 10, most]):
        flat, tree = write_files(scratch / "flat", range(start, count)), scratch / "tree"
        for number in range(start, count):
            (folder := tree / str(number // FILES_A_FOLDER)).mkdir(parents=True, exist_ok=True)
            (folder / f"IMG_{number:08}.ppm").hardlink_to(flat / f"IMG_{number:08}.ppm")
        shutil.rmtree(scratch / "cache", ignore_errors=True)
        for name, photos in (("in one folder, first run", flat), ("in many folders, cached", tree)):
            rows.append([f"{count:,} files {name}", *classify(scratch, bundle, photos, labels).cells()])
    common.print_table(HEADER, rows)


def many_labels(scratch: Path, data: Path, most: int) -> None:
    bundle, photos = tiny_bundle(scratch, 768), data / "cifar10/train"
    two = write_files(scratch / "two", range(2))
    classify(scratch, bundle, photos, ["cat"])
    rows = []
    for count in (200, most):
        labels = [f"thing {number}" for number in range(count)]
        for name, folder in (
            ("new; 2 photos", two),
            ("cached; 2 photos", two),
            ("cached; 3,000 cached photos", photos),
        ):
            rows.append([f"{count:,} labels, {name}", *classify(scratch, bundle, folder, labels).cells()])
    common.print_table(HEADER, rows)


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("part", choices=["again", "memory", "labels"])
    parser.add_argument("--most", type=int, help="fewer photos, files or labels, for a quick check")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if options.part == "again":
            again(Path(scratch), options.data, options.most)
        elif options.part == "memory":
            memory(Path(scratch), options.most or 500_000)
        else:
            many_labels(Path(scratch), options.data, options.most or 20_000)


if __name__ == "__main__":
    main()
