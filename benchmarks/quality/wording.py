"""How the wording of labels changes results: other languages, and advice for the guide.

Constants were chosen on training folders and on the even rows of the ImageNet set. These figures
use the rest. translations.tsv and not_translations.txt are model-written.
"""

import csv
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks import common
from zsl_runtime.encoders.features import Features
from zsl_runtime.heads.head import Scores
from zsl_runtime.heads.loading import load_head
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels import language
from zsl_runtime.labels.label import parse_labels
from zsl_runtime.labels.wording import DEFAULT_PROMPTS

HERE = Path(__file__).parent
bundle = cache(common.pretrained)


@dataclass(frozen=True)
class Images:
    vectors: np.ndarray
    truth: np.ndarray

    @classmethod
    def of(cls, photos: common.Photos, step: int = 1) -> "Images":
        part = np.s_[step - 1 :: step]
        return cls(common.cached_vectors(bundle(), photos.paths[part]), np.array(photos.truth[part]))

    def only(self, classes: Sequence[str]) -> "Images":
        rows = np.isin(self.truth, classes)
        return Images(self.vectors[rows], self.truth[rows])

    @property
    def classes(self) -> list[str]:
        return sorted(set(self.truth.tolist()))


def score(names: Sequence[str], vectors: np.ndarray, **request) -> Scores:
    return load_head(bundle(), LabelRequest(parse_labels(names), **request)).score(vectors)


def top_1(names: Sequence[str], classes: Sequence[str], images: Images, **request) -> float:
    best = score(names, images.vectors, **request).logits.argmax(axis=1)
    return 100 * float(np.mean(np.array(classes)[best] == images.truth))


def translations() -> list[dict[str, str]]:
    with (HERE / "translations.tsv").open(encoding="utf-8") as file:
        return list(csv.DictReader(file, delimiter="\t"))


def languages(data: Path) -> Iterator[list[object]]:
    """Top-1 with the whole list, then kept / rejected over random short lists, each with its own guess."""
    sets = [(Images.of(common.class_folders(data / "cifar10/test")), (2, 5))]
    sets += [(Images.of(common.imagenet(data), 2), (3, 10))]
    for name in translations()[0]:
        for prompts in [()] if name == "English" else [DEFAULT_PROMPTS, ()]:
            cells = []
            for images, sizes in sets:
                words = {
                    row["English"]: row[name] for row in translations() if row["English"] in images.truth
                }
                cells += [f"{top_1([*words.values()], [*words], images.only([*words]), prompts=prompts):.1f}"]
                cells += [short_lists(words, images, size, prompts) for size in sizes]
            yield [name + (", English prompt" if prompts else ""), *cells]


def short_lists(words: dict[str, str], images: Images, size: int, prompts: Sequence[str]) -> str:
    results, chooser = [], random.Random(0)
    for _ in range(20):
        classes = chooser.sample(list(words), size)
        scores = score([words[name] for name in classes], images.vectors, prompts=prompts)
        listed, kept = np.isin(images.truth, classes), scores.fit >= 0.5
        right = np.array(classes)[scores.logits.argmax(axis=1)] == images.truth
        results.append([right[listed].mean(), kept[listed].mean(), 1 - kept[~listed].mean()])
    return "{:.0f}, {:.0f} / {:.0f}".format(*100 * np.mean(results, axis=0))


def guesses(data: Path) -> Iterator[list[object]]:
    """The percent of random lists that do not get the English prompt."""
    lists = {name: [row[name] for row in translations()[48:]] for name in list(translations()[0])[1:]}
    lists["ImageNet"] = common.imagenet_labels(data)
    lists["CUB"] = (data / "cub/labels.txt").read_text("utf-8").splitlines()
    for line in (HERE / "not_translations.txt").read_text("utf-8").splitlines():
        title, _, names = line.partition(": ")
        lists[title] = names.split(", ")
    for title, names in lists.items():
        labels, chooser = parse_labels(names), random.Random(1)
        samples = ([chooser.sample(labels, size) for _ in range(100)] for size in (2, 3, 5, 10))
        yield [
            title,
            *(sum(language.prompts_for(one) != DEFAULT_PROMPTS for one in each) for each in samples),
        ]


DESCRIPTIONS = {
    "airplane": "a flying machine with wings and jet engines",
    "automobile": "a small road vehicle with four wheels",
    "bird": "a feathered animal with a beak",
    "cat": "a small furry pet with whiskers and pointed ears",
    "deer": "a brown forest animal with antlers",
    "dog": "a furry pet with a snout and a wagging tail",
    "frog": "a small green amphibian with long back legs",
    "horse": "a large animal with a mane and hooves",
    "ship": "a large vessel on the water",
    "truck": "a large road vehicle that carries cargo",
}
CONTEXTS = {
    "cifar10/test": "a low resolution photo of a {}",
    "eurosat/test": "a satellite photo of {}",
    "traps/test": "a camera trap photo of a {}",
    "cub/test_unseen": common.BIRD_PROMPT,
}


def advice(data: Path) -> Iterator[list[object]]:
    """Top-1. Examples are drawn five times from the folder, and are not scored."""
    for folder, context in CONTEXTS.items():
        images = Images.of(common.class_folders(data / folder))
        names = [name for name in images.classes if name != "empty"]
        images = images.only(names)
        found = [top_1(names, names, images, prompts=prompts) for prompts in ([], ["{}"], [context])]
        found += [top_1([f"{name}s" for name in names], names, images, prompts=["a photo of {}"])]
        found += [
            np.mean([with_examples(names, images, shots, seed) for seed in range(5)]) for shots in (1, 5)
        ]
        yield [folder, *(f"{figure:.1f}" for figure in found)]


def with_examples(names: list[str], images: Images, shots: int, seed: int) -> float:
    chooser = np.random.default_rng(seed)
    drawn = [chooser.permutation(np.flatnonzero(images.truth == name)) for name in names]
    rows = np.concatenate([own[: min(shots, len(own) - 1)] for own in drawn])
    targets = np.array([names.index(name) for name in images.truth[rows]])
    examples = Features(parse_labels(names), images.vectors[rows], targets, [""] * len(rows))
    rest = Images(np.delete(images.vectors, rows, axis=0), np.delete(images.truth, rows))
    return top_1(names, names, rest, examples=examples)


def choices(data: Path) -> Iterator[list[object]]:
    images, names = Images.of(common.class_folders(data / "cifar10/test")), list(DESCRIPTIONS)
    yield ["CIFAR-10 top-1: nouns", f"{top_1(names, names, images):.1f}"]
    yield ["descriptions alone", f"{top_1(list(DESCRIPTIONS.values()), names, images):.1f}"]
    both = [f"{name}, {description}" for name, description in DESCRIPTIONS.items()]
    yield ["noun, then description", f"{top_1(both, names, images):.1f}"]
    vehicles = ["airplane", "automobile", "ship", "truck"]
    is_vehicle = np.isin(images.truth, vehicles)
    for title, labels in (
        ("animal or vehicle: the two words", ["animal", "vehicle"]),
        ("the ten nouns", names),
    ):
        said = np.array(labels)[score(labels, images.vectors).logits.argmax(axis=1)]
        yield [title, f"{100 * np.mean(np.isin(said, [*vehicles, 'vehicle']) == is_vehicle):.1f}"]
    pets, others = ["cat", "dog"], ["deer", "frog", "horse"]
    animals = images.only(pets + others)
    for title, labels in (
        ("cat, dog: pets found / others kept out", pets),
        ("with deer, frog, horse", pets + others),
    ):
        scores = score(labels, animals.vectors)
        said, is_pet = (scores.fit >= 0.5) & (scores.logits.argmax(axis=1) < 2), np.isin(animals.truth, pets)
        yield [title, f"{100 * said[is_pet].mean():.0f} / {100 * np.mean(~said[~is_pet]):.0f}"]


TABLES = {
    "languages": (languages, ["Labels", "CIFAR-10", "2 of them", "5", "ImageNet", "3 of them", "10"]),
    "guesses": (guesses, ["List", "2 labels", "3", "5", "10"]),
    "advice": (advice, ["Set", "default", "bare", "context", "plurals", "1 example", "5 examples"]),
    "choices": (choices, ["Labels", "percent"]),
}


def main() -> None:
    import wordfreq

    parser = common.arguments(__doc__)
    parser.add_argument("--only", nargs="+", choices=TABLES, default=list(TABLES))
    options = parser.parse_args()
    # Thousands of lists are guessed, so the word lists stay in memory.
    with mock.patch.object(wordfreq, "read_cBpack", cache(wordfreq.read_cBpack)):
        for rows, header in map(TABLES.get, options.only):
            common.print_table(header, rows(options.data))


if __name__ == "__main__":
    main()
