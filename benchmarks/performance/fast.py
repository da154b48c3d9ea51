"""`--fast` beside the default and the fastest lossless peer: files to rows, and whether the answers agree.

An answer is the status, the label and the tags. Answers use the cache, which does not change them, and
rates do not. Examples are from the training sets.
"""

import csv
import tempfile
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import common
from benchmarks.performance import peers, speed
from zsl_edge import Classifier, Encoder, Row
from zsl_edge.training.export import export_checkpoint
from zsl_edge.training.options import TrainOptions
from zsl_edge.training.train import train
from zsl_export.options import ExportChanges
from zsl_runtime.labels.label import parse_labels

SHOTS, MOST_TURNS_A_LIST, MOST_TURNS = 4, 4, 12
PHOTOS_A_TURN = 40  # whole batches for both of the peer's streams
BIRDS, PHOTOS_A_BIRD = 60, 6


@dataclass(frozen=True)
class Job:
    title: str
    lists: Sequence[tuple[Sequence[str], common.Photos]]  # labels, and the photos that they are put to
    options: dict[str, Any] = field(default_factory=dict)
    bundles: Sequence[str | Path] = ("pretrained", "pretrained")  # without and with `--fast`

    def encoders(self, cache: bool) -> list[Encoder]:
        windows = bool(self.options.get("multi_label"))
        return [
            Encoder(bundle, fast=fast, cache=cache, windows=windows)
            for bundle, fast in zip(self.bundles, (False, True), strict=True)
        ]


def answer(row: Row) -> object:
    return row.label, {tag.label for tag in row.tags or ()}


def answer_cells(job: Job) -> list[str]:
    encoders, same, twice, hits = job.encoders(cache=False), [], 0, []  # an exact vector would serve both
    for labels, photos in job.lists:
        default, fast = (Classifier(labels, encoder=encoder, **job.options) for encoder in encoders)
        for truth, *rows in zip(
            photos.truth, default.classify(photos.paths), fast.classify(photos.paths), strict=True
        ):
            same.append(answer(rows[0]) == answer(rows[1]))
            if truth in labels:
                hits.append([row.top[0].label == truth for row in rows])
        twice += fast.ran_twice
    top_1 = " / ".join(f"{100 * share:.1f}" for share in np.mean(hits, axis=0)) if hits else ""
    return [f"{100 * np.mean(same):.1f}", top_1, f"{twice / len(same):.0%}"]


def speed_cells(job: Job, peer: speed.Contender) -> list[str]:
    """The three take short turns, which cancels the drift of a shared machine."""
    encoders, seconds = job.encoders(cache=False), np.zeros(3)
    turns = []
    for labels, photos in job.lists:
        paths = np.random.default_rng(0).permutation(photos.paths).tolist()
        parts = [paths[start : start + PHOTOS_A_TURN] for start in range(0, len(paths), PHOTOS_A_TURN)]
        turns += [(labels, np.resize(part, PHOTOS_A_TURN).tolist()) for part in parts[:MOST_TURNS_A_LIST]]
    for labels, paths in turns[:MOST_TURNS]:
        ours = (Classifier(labels, encoder=encoder, **job.options).classify for encoder in encoders)
        for place, contender in enumerate([*ours, peer]):
            started = time.perf_counter()
            list(contender(paths))
            seconds[place] += time.perf_counter() - started
    default, fast, theirs = seconds
    return [f"{default / fast:.2f}x", f"{theirs / fast:.2f}x", f"{theirs / default:.2f}x"]


def fastest_peer(work: Path, paths: Sequence[str]) -> speed.Contender:
    """It scores ten labels whatever the job, which favours it."""
    labels = list("abcdefghij")
    vectors = common.text_vectors(common.pretrained(), labels)
    build = partial(peers.open_vino, work / peers.INT8_WEIGHTS)
    return speed.at_best_batch_size(build, labels, vectors, paths)[1]


def write_table(path: Path, photos: common.Photos, labels: Sequence[str]) -> Path:
    with path.open("w", newline="", encoding="utf-8") as file:
        rows = [row for row in zip(photos.paths, photos.truth, strict=True) if row[1] in labels]
        csv.writer(file).writerows([("path", "label"), *rows])
    return path


def jobs(data: Path, scratch: Path) -> Iterator[Job]:
    imagenet = common.imagenet(data)
    tens = [
        common.Photos([imagenet.paths[row] for row in rows], [imagenet.truth[row] for row in rows])
        for rows in np.random.default_rng(0).permutation(len(imagenet.paths)).reshape(-1, 10)
    ]
    yield Job("ImageNet, 10 labels", [(ten.truth, ten) for ten in tens])
    yield Job("the same, mostly outsiders", [(tens[0].truth, imagenet)])
    yield Job("ImageNet, 1,000 labels", [(common.imagenet_labels(data), imagenet)])
    for title, folder in (("Traps", data / "traps"), ("EuroSAT", data / "eurosat")):
        test = common.class_folders(folder / "test")
        labels = (folder / "labels.txt").read_text("utf-8").splitlines() if title == "Traps" else None
        labels = labels or sorted(set(test.truth))
        yield Job(title, [(labels, test)])
        examples = write_table(
            scratch / "examples.csv", common.class_folders(folder / "train", SHOTS), labels
        )
        yield Job(f"the same, {SHOTS} examples each", [(labels, test)], {"examples": examples})

    paths = sorted(map(str, (data / "coco/images").iterdir()))
    labels = (data / "coco/labels.txt").read_text("utf-8").splitlines()
    for some in (labels[:10], labels):
        yield Job(
            f"COCO, {len(some)} tags",
            [(some, common.Photos(paths, [""] * len(paths)))],
            {"multi_label": True},
        )

    seen, unseen = (
        common.class_folders(data / "cub" / part, PHOTOS_A_BIRD) for part in ("test_seen", "test_unseen")
    )
    counts = (seen, BIRDS * PHOTOS_A_BIRD * 3 // 4), (unseen, BIRDS * PHOTOS_A_BIRD // 4)
    birds = common.Photos(
        [path for part, count in counts for path in part.paths[:count]],
        [name for part, count in counts for name in part.truth[:count]],
    )
    labels = sorted(set(birds.truth))
    table = write_table(scratch / "train.csv", common.class_folders(data / "cub/train", 15), labels)
    options = TrainOptions([table], {}, parse_labels(labels), [common.BIRD_PROMPT], gate="gaussian")
    train("fused", options, scratch / "checkpoint")
    bundles = [
        export_checkpoint(scratch / "checkpoint", scratch / str(fast), ExportChanges(fast=fast)).folder
        for fast in (False, True)
    ]
    yield Job(f"CUB, {len(labels)} labels, `fused` with `gaussian`", [(labels, birds)], bundles=bundles)


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--peers", type=Path, help="the folder that speed.py has prepared; else no rates")
    parser.add_argument("--only", default="", help="the jobs with this in their title")
    options = parser.parse_args()
    threadpool_limits(1, "blas")  # NumPy's idle threads would take time from the peer
    header = ["Job", "same answer, %", "top-1, default / fast", "ran twice"]
    peer = options.peers and fastest_peer(options.peers, common.imagenet(options.data).paths)
    if peer:
        header += ["fast / default", "fast / peer", "default / peer"]
    with tempfile.TemporaryDirectory() as scratch:
        chosen = (job for job in jobs(options.data, Path(scratch)) if options.only in job.title)
        common.print_table(
            header,
            ([job.title, *answer_cells(job), *(speed_cells(job, peer) if peer else [])] for job in chosen),
        )


if __name__ == "__main__":
    main()
