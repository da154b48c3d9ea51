"""What `--fast` costs with names, with examples, and with heads that were trained without it."""

import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import groupby
from pathlib import Path

import numpy as np

import common
from zsl_edge.training.export import export_checkpoint
from zsl_edge.training.options import TrainOptions
from zsl_edge.training.train import train
from zsl_export.options import ExportChanges
from zsl_runtime.bundle import Bundle
from zsl_runtime.encoders.features import Features
from zsl_runtime.heads.loading import load_head
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.label import parse_labels
from zsl_runtime.pipeline.decide import Decider, Policy

CUB_PHOTOS_A_CLASS, SHOTS = 6, 4


@cache
def vectors_of(paths: tuple[str, ...], fast: bool) -> np.ndarray:
    return common.cached_vectors(common.pretrained(fast), paths)


@dataclass(frozen=True)
class Trial:
    """Test photos of classes that are not in `names` are outsiders."""

    title: str
    test: common.Photos
    names: Sequence[str]
    prompts: Sequence[str] = ()
    examples: common.Photos | None = None
    trained: Bundle | None = None

    def outcomes(self, fast: bool) -> tuple[np.ndarray, np.ndarray]:
        """Each photo's best label, and whether it is kept."""
        encoder, labels, examples = common.pretrained(fast), parse_labels(self.names), None
        if self.examples:
            targets = np.array([self.names.index(name) for name in self.examples.truth])
            examples = Features(labels, vectors_of(tuple(self.examples.paths), fast), targets)
        head = load_head(self.trained or encoder, LabelRequest(labels, self.prompts, examples=examples))
        decider = Decider(head, Policy())
        rows = list(decider.decide(vectors_of(tuple(self.test.paths), fast)))
        return np.array([row.top[0].label for row in rows]), np.array([row.status == "ok" for row in rows])


def cells(trials: Sequence[Trial]) -> list[str]:
    """Pooled over trials of one title, in which no photo is listed twice."""
    truth = np.concatenate([trial.test.truth for trial in trials])
    listed = np.concatenate([np.isin(trial.test.truth, trial.names) for trial in trials])
    (exact, exact_kept), (fast, fast_kept) = (
        map(np.concatenate, zip(*(trial.outcomes(own) for trial in trials), strict=True))
        for own in (False, True)
    )
    exact_hits, fast_hits = ((own == truth)[listed] for own in (exact, fast))
    return [
        trials[0].title,
        side_by_side(exact_hits, fast_hits),
        common.paired_change(fast_hits, exact_hits),
        f"{100 * np.mean((exact == fast)[listed]):.1f}",
        side_by_side(exact_kept[listed], fast_kept[listed]),
        "" if listed.all() else side_by_side(~exact_kept[~listed], ~fast_kept[~listed]),
    ]


def side_by_side(*hits: np.ndarray) -> str:
    return " / ".join(f"{100 * own.mean():.1f}" for own in hits)


def joined(*parts: common.Photos) -> common.Photos:
    return common.Photos(
        *([item for part in parts for item in getattr(part, own)] for own in ("paths", "truth"))
    )


def only(photos: common.Photos, names: Sequence[str]) -> common.Photos:
    return common.Photos(
        *(np.array(own)[np.isin(photos.truth, names)].tolist() for own in (photos.paths, photos.truth))
    )


def trials(data: Path, scratch: Path) -> Iterator[Trial]:
    seen, unseen = (
        common.class_folders(data / "cub" / own, CUB_PHOTOS_A_CLASS) for own in ("test_seen", "test_unseen")
    )
    birds, tiles = joined(seen, unseen), common.class_folders(data / "eurosat/test")
    for title, test, prompts in (("CUB", birds, [common.BIRD_PROMPT]), ("EuroSAT", tiles, [])):
        by_names = Trial(f"{title}, names", test, sorted(set(test.truth)), prompts)
        yield by_names
        examples = common.class_folders(data / title.lower() / "train", SHOTS)
        half = sorted(set(examples.truth))[::2]
        yield replace(by_names, title=f"{title}, {len(half)} names", names=half)
        yield replace(
            by_names, title=f"the same, {SHOTS} examples each", names=half, examples=only(examples, half)
        )

    photos = common.imagenet(data)
    for size in (500, 50, 10):
        for names in np.random.default_rng(0).permutation(photos.truth).reshape(-1, size):
            yield Trial(f"ImageNet, {size} names", photos, names.tolist())

    every = sorted(set(birds.truth))
    options = TrainOptions([data / "cub/train"], {}, parse_labels(every), [common.BIRD_PROMPT])
    for method, gate in (("devise", "none"), ("fused", "gaussian")):
        train(method, replace(options, gate=gate), scratch / "checkpoint")
        bundle = export_checkpoint(scratch / "checkpoint", scratch / method, ExportChanges())
        yield Trial(f"CUB, `{method}`, gate `{gate}`", birds, every, trained=bundle)
        yield Trial("the same, seen labels", birds, sorted(set(seen.truth)), trained=bundle)


def main() -> None:
    data = common.arguments(__doc__).parse_args().data
    header = ["Labels", "top-1, default / fast", "change", "same top label", "kept", "outsiders rejected"]
    with tempfile.TemporaryDirectory() as scratch:
        groups = groupby(trials(data, Path(scratch)), lambda trial: trial.title)
        common.print_table(header, (cells(list(own)) for _, own in groups))


if __name__ == "__main__":
    main()
