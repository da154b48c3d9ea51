"""In-list photos kept and outsiders rejected, from names alone, beside two simpler rules.

The rule's constants were chosen on training splits and on the even rows of the ImageNet set. Everything
here is held out from that, except the row marked "all".
"""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import common
from zsl_edge.evaluation.metrics import auroc
from zsl_export.everyday_nouns import nouns_and_recipe
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import NOUN_VECTORS
from zsl_runtime.heads.names import name_head
from zsl_runtime.labels.label import parse_labels
from zsl_runtime.pipeline.decide import Decider, Policy

# Positions in the list of ImageNet-1k classes.
ANIMALS, DOGS, CATS = range(398), range(151, 269), range(281, 286)


@dataclass(frozen=True)
class Trial:
    names: list[str]
    vectors: np.ndarray
    images: np.ndarray
    in_list: np.ndarray


def margins(bundle: Bundle, trial: Trial) -> np.ndarray:
    """(rules, images). An image is kept at 0 or above."""
    recipe, labels = bundle.manifest.names, parse_labels(trial.names)
    decider = Decider(name_head(bundle, labels, trial.vectors), Policy())
    ours = np.array([row.fit for row in common.decided(decider, trial.images)]) - Policy.threshold

    listed = {label.words for label in labels}
    nouns = bundle.array(NOUN_VECTORS)[[noun.words not in listed for noun in nouns_and_recipe()[0]]]
    best, best_noun = (
        (trial.images @ vectors.T).max(axis=1) * recipe.logit_scale + recipe.logit_bias
        for vectors in (trial.vectors, nouns)
    )
    floor = best + 8.5
    return np.stack([ours, floor, np.minimum(floor, best - best_noun + 3)])


def scenarios(bundle: Bundle, data: Path) -> Iterator[tuple[str, list[Trial]]]:
    def random_lists(images: np.ndarray, truth: list[str], size: int, count: int) -> list[Trial]:
        names, random = sorted(set(truth)), np.random.default_rng(0)
        vectors = common.text_vectors(bundle, names)
        picks = [random.permutation(len(names))[:size] for _ in range(count)]
        lists = [[names[index] for index in pick] for pick in picks]
        return [
            Trial(own, vectors[pick], images, np.isin(truth, own))
            for own, pick in zip(lists, picks, strict=True)
        ]

    def fixed_list(names: list[str], images: np.ndarray, in_list: np.ndarray) -> list[Trial]:
        return [Trial(names, common.text_vectors(bundle, names), images, in_list)]

    photos = common.imagenet(data)
    every = common.image_vectors(bundle, photos.paths)
    images, truth = every[1::2], photos.truth[1::2]
    yield "10 ImageNet names; other photos", random_lists(images, truth, 10, 300)
    yield "the same, all 500 photos", random_lists(every, photos.truth, 10, 300)
    yield "1 ImageNet name; other photos", random_lists(images, truth, 1, 500)
    yield "100 ImageNet names; other photos", random_lists(images, truth, 100, 30)
    position = np.array([common.imagenet_labels(data).index(name) for name in truth])
    animal = np.isin(position, ANIMALS)
    yield "animal; other photos", fixed_list(["animal"], images, animal)
    yield (
        "cat, dog; other animals",
        fixed_list(["cat", "dog"], images[animal], np.isin(position[animal], [*CATS, *DOGS])),
    )

    sets = {
        "CIFAR-10": ("cifar10/test", None),
        "EuroSAT": ("eurosat/test", None),
        "CUB": ("cub/test_unseen", 20),
    }
    for name, (folder, most) in sets.items():
        photos = common.class_folders(data / folder, most)
        images = common.image_vectors(bundle, photos.paths)
        yield (
            f"half of {name}; the other half",
            random_lists(images, photos.truth, len(set(photos.truth)) // 2, 30),
        )
        if name == "CIFAR-10":
            used = np.isin(photos.truth, ["cat", "dog", "deer", "frog", "horse"])
            pets = np.isin(photos.truth, ["cat", "dog"])[used]
            yield "cat, dog; CIFAR-10 deer, frogs, horses", fixed_list(["cat", "dog"], images[used], pets)


def score(bundle: Bundle, trials: list[Trial]) -> list[str]:
    in_list = np.concatenate([trial.in_list for trial in trials])
    return [
        f"{100 * np.mean(rule[in_list] >= 0):.1f} / {100 * np.mean(rule[~in_list] < 0):.1f} "
        f"({auroc(rule, in_list):.3f})"
        for rule in np.concatenate([margins(bundle, trial) for trial in trials], axis=1)
    ]


def main() -> None:
    parser = common.arguments(__doc__)
    parser.add_argument("--bundle", type=Path, help="another bundle than the pretrained default")
    options = parser.parse_args()
    bundle = Bundle.open(options.bundle) if options.bundle else common.pretrained()
    rows = [[name, *score(bundle, trials)] for name, trials in scenarios(bundle, options.data)]
    common.print_table(["Labels; outsiders", "zsl-edge", "floor", "floor and margin"], rows)


if __name__ == "__main__":
    main()
