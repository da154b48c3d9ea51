"""What `decision.py` measures: for each data set, some kinds of label list and their figures in percent."""

import csv
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import product
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from benchmarks import common
from zsl_edge.evaluation.metrics import harmonic_mean
from zsl_edge.evaluation.tags import average_precision
from zsl_export.cached_encoders import with_windows
from zsl_runtime.core.origin import Origin
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.features import Features
from zsl_runtime.encoders.part import stacked
from zsl_runtime.heads.adaptation import adapt
from zsl_runtime.heads.head import Margin
from zsl_runtime.heads.loading import load_head
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.label import NONE_LABEL, Label, parse_labels
from zsl_runtime.media.items import Picture
from zsl_runtime.pipeline.decide import REASONS, Policy, decide

Figures = Iterator[tuple[str, float]]
EMPTY, DRAWS = "empty", 3
# Positions in the list of ImageNet-1k classes.
KINDS = {
    "dog": range(151, 269),
    "bird": [*range(7, 25), *range(80, 101), *range(127, 147)],
    "snake": range(52, 69),
    "monkey": range(365, 385),
    "insect": range(300, 327),
    "animal": range(398),
}
PAIRS = [("indoors", "outdoors"), ("day", "night"), ("summer", "winter")]
CARRIED = "tie, umbrella, bicycle, dog, horse, skateboard, surfboard, tennis racket, frisbee, kite"


@cache
def embedder() -> Embedder:
    return Embedder(with_windows(common.pretrained()))


@dataclass(frozen=True)
class Pictures:
    """Each is embedded with its banner shown, and with it hidden."""

    shown: np.ndarray
    hidden: np.ndarray
    truth: np.ndarray

    @classmethod
    def of(cls, pictures: Sequence[str | Picture], truth: Sequence[object]) -> "Pictures":
        runs = (embedder().for_run(hides).embed_each(pictures) for hides in (False, True))
        return cls(*map(np.array, runs), np.array(truth))

    def __getitem__(self, rows: np.ndarray) -> "Pictures":
        return Pictures(self.shown[rows], self.hidden[rows], self.truth[rows])

    def __add__(self, other: "Pictures") -> "Pictures":
        return Pictures(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def drawn(self, classes: Sequence[str], count: int, seed: int) -> "Pictures":
        random = np.random.default_rng([seed, count])
        rows = [random.permutation(np.flatnonzero(self.truth == name))[:count] for name in classes]
        return self[np.concatenate(rows)]

    def renamed(self, names: dict[str, str]) -> "Pictures":
        return replace(self, truth=np.array([names.get(name, name) for name in self.truth]))

    def as_none(self) -> "Pictures":
        return self.renamed(dict.fromkeys(self.truth, NONE_LABEL))


class Answers(NamedTuple):
    label: np.ndarray  # or ""
    reason: np.ndarray
    closed_set: np.ndarray
    fits: np.ndarray  # whether any label does
    log_odds: np.ndarray  # of each label's fit


@dataclass(frozen=True)
class Trials:
    data: Path
    split: str  # of the camera traps: "train" to choose constants by, or "test"
    without: Sequence[Margin] = ()

    def answers(
        self,
        names: Sequence[str],
        pictures: Pictures,
        examples: Pictures | None = None,
        tags: bool = False,
        adapts: bool = False,
    ) -> Answers:
        request = LabelRequest(parse_labels(names), examples=examples and _features(examples))
        head = load_head(embedder().bundle, request, multi_label=tags)
        parts = pictures.hidden if head.ignores_banners else pictures.shown
        if adapts:
            head = adapt(head, stacked(parts)[0], Policy.threshold)
        scores = head.score(*stacked(parts), [part.windows for part in parts])
        scores = scores._replace(margins={m: v for m, v in scores.margins.items() if m not in self.without})
        found, listed = decide(scores, Policy(), tags), np.array([label.name for label in head.labels])
        return Answers(
            np.where(found.given > 0, listed[found.best], ""),
            np.array(REASONS)[found.passed],
            listed[scores.logits.argmax(axis=1)],
            scores.fit >= Policy.threshold,
            scores.fit_log_odds,
        )

    def by_set(self) -> dict[str, dict[str, Callable[[], Figures]]]:
        """For each data set, its trials by their subject."""
        traps = {"names": self.traps_by_names, "(none)": self.traps_with_none, "tags": self.traps_with_tags}
        return {
            "traps": traps | {"examples": self.traps_with_examples, "adapt": self.traps_adapted},
            "clips": {"names": self.clips, "examples": self.clip_with_examples},
            "ImageNet": {"names": self.imagenet},
            "COCO": {"names": self.coco, "tags": self.coco_with_tags},
            **{name: self.of_folders(name) for name in ("EuroSAT", "CIFAR-10", "CUB")},
        }

    def survey(self, examples: Pictures | None = None, tags: bool = False) -> Figures:
        frames = _traps(self.data, self.split)
        found = self.answers(_lines(self.data / "traps/labels.txt"), frames, examples, tags)
        is_empty, is_given = frames.truth == EMPTY, found.label != ""
        yield "animals not called empty", _share(~np.isin(found.reason[~is_empty], ["blank", "empty"]))
        yield "animals rightly labelled", _share((found.label == frames.truth)[~is_empty])
        yield "empty frames without a label", _share(~is_given[is_empty])
        yield "empty frames called empty", _share(found.reason[is_empty] == "empty")
        yield "labels that are right", _share((found.label == frames.truth)[is_given])

    def traps_by_names(self) -> Figures:
        yield from self.survey()
        frames = _traps(self.data, self.split)
        broad = self.answers(["animal", "person", "vehicle"], frames).label != ""
        yield "broad names: animals labelled", _share(broad[frames.truth != EMPTY])
        yield "broad names: empty frames without a label", _share(~broad[frames.truth == EMPTY])
        names = sorted(set(frames.truth) - {EMPTY})
        yield "negation", self.negation(names, frames, frames.truth[:, None] == names)

    def traps_with_none(self) -> Figures:
        known = _folders(self.data / "traps/train")
        return _means(self.survey(known.drawn([EMPTY], 8, seed).as_none()) for seed in range(DRAWS))

    def traps_with_tags(self) -> Figures:
        return self.survey(tags=True)

    def traps_with_examples(self) -> Figures:
        known = _folders(self.data / "traps/train")
        species = sorted(set(known.truth) - {EMPTY})
        return _means(self.survey(known.drawn(species, 4, seed)) for seed in range(DRAWS))

    def traps_adapted(self) -> Figures:
        frames = _traps(self.data, self.split)
        found = self.answers(_lines(self.data / "traps/labels.txt"), frames, adapts=True)
        yield "top-1", _share((found.closed_set == frames.truth)[frames.truth != EMPTY])

    def negation(self, names: Sequence[str], pictures: Pictures, has: np.ndarray, subject: str = "") -> float:
        """Balanced accuracy, with each name beside its negation. An unknown row is wrong."""
        forms = (f"{subject} with a {{}}", f"{subject} without a {{}}") if subject else ("{}", "no {}")
        pairs = np.array([[form.format(name) for form in forms] for name in names])
        said = np.transpose([self.answers(pair.tolist(), pictures).label for pair in pairs])
        return (_share((said == pairs[:, 0])[has]) + _share((said == pairs[:, 1])[~has])) / 2

    def clips(self) -> Figures:
        for label in ("car", "person"):
            frames = _clip(self.data, label)
            is_given = self.answers([label], frames).label != ""
            yield f"{label}: labelled", _share(is_given[frames.truth])
            yield f"{label}: empty frames without a label", _share(~is_given[~frames.truth])
            yield f"{label}: negation", self.negation([label], frames, frames.truth[:, None])
        dark = _dimmed(self.data)
        said = self.answers(["car", "no car"], dark).label
        yield "dim frames with a car not called `no car`", _share(said != "no car")
        for names in (["cat", "dog", "zebra", "person"], ["car", "no car"]):
            yield (
                f"blank frames called blank: {names[-1]}",
                _share(self.answers(names, _blanks()).reason == "blank"),
            )

    def clip_with_examples(self) -> Figures:
        """Three frames of a fixed camera for each of its two states, which have no telling names."""
        for label in ("car", "person"):
            frames = _clip(self.data, label)
            frames = replace(frames, truth=np.where(frames.truth, "state 1", "state 0"))
            first = np.concatenate(
                [np.flatnonzero(frames.truth == name)[:3] for name in ("state 0", "state 1")]
            )
            later = frames[np.delete(np.arange(len(frames.truth)), first)]
            said = self.answers(["state 0", "state 1"], later, frames[first]).label
            yield f"{label}: rightly labelled", _share(said == later.truth)

    def with_outsiders(
        self, names: Sequence[str], pictures: Pictures, examples: Pictures | None = None
    ) -> Figures:
        found, is_listed = self.answers(names, pictures, examples), np.isin(pictures.truth, names)
        yield "some label fits", _share(found.fits[is_listed])
        yield "rightly labelled", _share((found.label == pictures.truth)[is_listed])
        yield "outsiders unknown", _share(found.label[~is_listed] == "")

    def imagenet(self) -> Figures:
        photos, every = _imagenet(self.data), common.imagenet_labels(self.data)
        shuffled = np.random.default_rng(0).permutation(photos.truth)
        for size in (10, 100):
            lists = shuffled.reshape(-1, size).tolist()
            yield from _means((self.with_outsiders(names, photos) for names in lists), f"{size} labels: ")
        positions = [every.index(name) for name in photos.truth]
        has = np.transpose([np.isin(positions, kind) for kind in KINDS.values()])
        yield "negation", self.negation(list(KINDS), photos, has)

    def coco(self) -> Figures:
        photos, names = _coco(self.data), _lines(self.data / "coco/labels.txt")
        for pair in PAIRS:
            yield f"{' or '.join(pair)}: labelled", _share(self.answers(pair, photos).label != "")
        yield "negation", self.negation(names, photos, photos.truth)
        things, people = CARRIED.split(", "), photos[photos.truth[:, names.index("person")]]
        has = people.truth[:, [names.index(thing) for thing in things]]
        yield "person with or without", self.negation(things, people, has, "person")
        nobody = photos[~photos.truth[:, names.index("person")]]
        said = self.answers(["person with a helmet", "person without a helmet"], nobody).label
        yield "those are unknown with no person", _share(said == "")

    def coco_with_tags(self) -> Figures:
        photos = _coco(self.data)
        truth, log_odds = (
            photos.truth,
            self.answers(_lines(self.data / "coco/labels.txt"), photos, tags=True).log_odds,
        )
        columns = zip(log_odds.T, truth.T, strict=True)
        yield "mAP", _share([average_precision(*column) for column in columns if column[1].any()])
        yield "F1", 200 * np.sum(truth[log_odds >= 0]) / (truth.sum() + np.sum(log_odds >= 0))

    def of_folders(self, name: str) -> dict[str, Callable[[], Figures]]:
        def halves(seed: int) -> tuple[list[str], list[str]]:
            classes = np.random.default_rng(seed).permutation(sorted(set(tests().truth))).tolist()
            return classes[::2], classes[1::2]

        def known() -> Pictures:
            return _sample(self.data, name)[0]

        def tests() -> Pictures:
            return _sample(self.data, name)[1]

        def top_1(classes: Sequence[str], pictures: Pictures, *more: object, **options: bool) -> np.ndarray:
            return self.answers(classes, pictures, *more, **options).closed_set == pictures.truth

        def by_names(seed: int) -> Figures:
            return self.with_outsiders(halves(seed)[0], tests())

        def with_examples(seed: int) -> Figures:
            first, second = halves(seed)
            for shots in (1, 4, 16):
                right = top_1(first + second, tests(), known().drawn(first + second, shots, seed))
                yield f"top-1 with {shots}", _share(right)
            right, is_seen = (
                top_1(first + second, tests(), known().drawn(first, 4, seed)),
                np.isin(tests().truth, first),
            )
            yield "half of the classes have 4", harmonic_mean(_share(right[is_seen]), _share(right[~is_seen]))
            codes = {label: f"class {number}" for number, label in enumerate(first)}
            coded, examples = tests().renamed(codes), known().drawn(first, 4, seed).renamed(codes)
            right = top_1([*codes.values(), *second], coded, examples)
            yield "those have no names", harmonic_mean(_share(right[is_seen]), _share(right[~is_seen]))
            for shots in (4, 16):
                for figure, value in self.with_outsiders(first, tests(), known().drawn(first, shots, seed)):
                    yield f"{shots}, half listed: {figure}", value

        def with_none(seed: int) -> Figures:
            first, second = halves(seed)
            none = known().drawn(second, 4, seed).as_none()
            yield from self.with_outsiders(first, tests(), none)
            for figure, value in self.with_outsiders(first, tests(), known().drawn(first, 16, seed) + none):
                yield f"and 16 examples: {figure}", value

        def adapted(seed: int) -> Figures:
            first, second = halves(seed)
            for title, present in (("all", first + second), ("half", first), ("two", first[:2])):
                pictures = tests()[np.isin(tests().truth, present)]
                yield f"top-1 where {title} occur", _share(top_1(first + second, pictures, adapts=True))

        trials = {"names": by_names, "examples": with_examples, "(none)": with_none, "adapt": adapted}
        return {subject: lambda one=one: _means(map(one, range(DRAWS))) for subject, one in trials.items()}


def _share(flags: Sequence[float]) -> float:
    return 100 * float(np.mean(flags)) if len(flags) else 0


def _means(draws: Iterator[Figures], prefix: str = "") -> Figures:
    each = list(map(dict, draws))
    return ((prefix + name, float(np.mean([figures[name] for figures in each]))) for name in each[0])


def _features(examples: Pictures) -> Features:
    names, targets = np.unique(examples.truth, return_inverse=True)
    classes = [Label(name) for name in names.tolist()]
    return Features(classes, stacked(examples.shown)[0], targets, [""] * len(targets))


def _lines(path: Path) -> list[str]:
    return path.read_text("utf-8").splitlines()


def _table(path: Path) -> list[dict[str, str]]:
    return list(csv.DictReader(_lines(path)))


@cache
def _folders(root: Path, most_a_class: int | None = None, classes: int | None = None) -> Pictures:
    paths = [
        path
        for folder in sorted(root.iterdir())[:classes]
        for path in sorted(folder.iterdir())[:most_a_class]
    ]
    return Pictures.of(list(map(str, paths)), [path.parent.name.replace("_", " ") for path in paths])


def _sample(data: Path, name: str) -> tuple[Pictures, Pictures]:
    """Its examples, and its test pictures."""
    if name == "CUB":
        return _folders(data / "cub/train", 8, 20), _folders(data / "cub/test_seen", 10, 20)
    folder = data / name.lower().replace("-", "")
    return _folders(folder / "train", 16), _folders(folder / "test", 25)


@cache
def _traps(data: Path, split: str) -> Pictures:
    """Examples come from `traps/train`, so that is never scored."""
    rows = [row for row in _table(data / "visits/truth.csv") if row["path"].startswith(split)]
    visits = Pictures.of([str(data / "visits" / row["path"]) for row in rows], [row["label"] for row in rows])
    return visits + _folders(data / "traps/test") if split == "test" else visits


@cache
def _imagenet(data: Path) -> Pictures:
    return Pictures.of(*vars(common.imagenet(data)).values())


@cache
def _coco(data: Path) -> Pictures:
    paths, names = sorted((data / "coco/images").iterdir()), _lines(data / "coco/labels.txt")
    shown = {(Path(row["path"]).name, row["label"]) for row in _table(data / "coco/boxes.csv")}
    return Pictures.of(
        list(map(str, paths)), [[(path.name, name) in shown for name in names] for path in paths]
    )


@cache
def _frames(data: Path, label: str) -> list[tuple[np.ndarray, bool]]:
    """About thirty, each with whether the thing is there."""
    spans = [row for row in _table(data / "video/presence.csv") if row["label"] == label]
    with av.open(data / "video" / spans[0]["path"]) as clip:
        rate, seconds = clip.streams.video[0].average_rate, max(1, clip.duration // 30_000_000)
        wanted = {round(second * rate): second for second in range(0, clip.duration // 1_000_000, seconds)}
        return [
            (
                frame.to_ndarray(format="rgb24"),
                any(int(s["first_second"]) <= wanted[index] <= int(s["last_second"]) for s in spans),
            )
            for index, frame in enumerate(clip.decode(video=0))
            if index in wanted
        ]


def _of_arrays(arrays: Sequence[np.ndarray], truth: Sequence[bool]) -> Pictures:
    return Pictures.of(
        [Picture(Origin(None), array.clip(0, 255).astype(np.uint8)) for array in arrays], truth
    )


@cache
def _clip(data: Path, label: str) -> Pictures:
    return _of_arrays(*zip(*_frames(data, label), strict=True))


@cache
def _dimmed(data: Path) -> Pictures:
    random, cars = np.random.default_rng(0), [frame for frame, has in _frames(data, "car") if has][1::2]
    dim = [
        share * car + random.normal(0, 2, car.shape) for car, share in product(cars, (0.1, 0.05, 0.02, 0.01))
    ]
    return _of_arrays(dim, [True] * len(dim))


@cache
def _blanks() -> Pictures:
    random = np.random.default_rng(0)
    frames = [random.normal(*pair, (240, 320, 3)) for pair in product([0, 12, 128, 255], [0, 6, 40])]
    return _of_arrays(frames, [False] * len(frames))
