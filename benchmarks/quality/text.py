"""How often the int8 text encoder gives the fp32 one's answers, on the same image vectors."""

import csv
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks import common
from benchmarks.quality import wording
from zsl_export.cached_encoders import cached_bundle
from zsl_export.options import ExportOptions, Precision
from zsl_runtime.bundle import Bundle
from zsl_runtime.encoders.label_vectors import default_prompts, name_vectors
from zsl_runtime.heads.loading import load_head
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.label import parse_labels


def bird_descriptions(data: Path, names: Sequence[str]) -> list[str]:
    """With three to eight of each class's strongest attributes."""
    with (data / "cub/attributes.csv").open(encoding="utf-8") as file:
        (_, *columns), *rows = csv.reader(file)
    phrases = [" ".join(column.removeprefix("has_").split("::")[::-1]) for column in columns]
    return [
        f"{name} with "
        + " and ".join(phrases[place] for place in np.argsort(-np.float32(values))[: 3 + row % 6])
        for row, (name, *values) in enumerate(rows)
        if name in names
    ]


def tasks(data: Path) -> Iterator[tuple[str, Sequence[str], list[str]]]:
    imagenet, birds = common.imagenet(data), common.class_folders(data / "cub/test_unseen")
    cifar, traps = (common.class_folders(data / name / "test") for name in ("cifar10", "traps"))
    yield "ImageNet", common.imagenet_labels(data), imagenet.paths
    yield "ImageNet, mostly outsiders", common.imagenet_labels(data)[::20], imagenet.paths
    yield "CIFAR-10", sorted(set(cifar.truth)), cifar.paths
    yield "camera traps", (data / "traps/labels.txt").read_text("utf-8").splitlines(), traps.paths
    yield "CUB", (data / "cub/labels.txt").read_text("utf-8").splitlines(), birds.paths
    yield "CUB, long descriptions", bird_descriptions(data, birds.truth), birds.paths
    translations = wording.translations()
    known = {row["English"] for row in translations}
    paths = [
        path
        for photos in (imagenet, cifar)
        for path, name in zip(photos.paths, photos.truth, strict=True)
        if name in known
    ]
    for language in ("Polish", "German", "Japanese"):
        yield f"ImageNet and CIFAR-10, {language}", sorted({row[language] for row in translations}), paths


def compare(bundles: Sequence[Bundle], names: Sequence[str], images: np.ndarray) -> list[object]:
    labels = parse_labels(names)
    cosines = np.prod(
        [name_vectors(each, labels, default_prompts(each, labels)) for each in bundles], axis=0
    ).sum(axis=1)
    found, exact = (load_head(each, LabelRequest(labels)).score(images) for each in bundles)
    same_label = found.logits.argmax(axis=1) == exact.logits.argmax(axis=1)
    same_status = (found.fit >= 0.5) == (exact.fit >= 0.5)
    shares = [f"{100 * same.mean():.1f}" for same in (same_label, same_status)]
    return [
        len(names),
        len(images),
        f"{cosines.mean():.5f}",
        f"{cosines.min():.4f}",
        *shares,
        f"{np.abs(found.fit - exact.fit).max():.3f}",
    ]


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument(
        "--exact", type=Path, help="a bundle with an fp32 text encoder, to save converting one"
    )
    given = parser.parse_args()
    default = common.pretrained()
    exact = (
        Bundle.open(given.exact) if given.exact else cached_bundle(ExportOptions(precision=Precision.FP32))
    )
    common.print_table(
        [
            "Task",
            "labels",
            "images",
            "mean cosine",
            "least",
            "same label",
            "same status",
            "largest change in fit",
        ],
        (
            [title, *compare([default, exact], names, common.cached_vectors(default, paths))]
            for title, names, paths in tasks(given.data)
        ),
    )


if __name__ == "__main__":
    main()
