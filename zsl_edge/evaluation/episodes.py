"""N-way K-shot episodes. Each loads a head from its own examples, as `classify --examples` would."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from zsl_edge.data.features import digest_of
from zsl_edge.evaluation.evaluate import TestData
from zsl_edge.evaluation.metrics import Indices
from zsl_runtime.bundle.manifest import NONE_EXAMPLES
from zsl_runtime.core.errors import DataError
from zsl_runtime.core.progress import log, quietly, stage
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.features import Features
from zsl_runtime.heads.loading import load_head
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.label import Label
from zsl_runtime.pipeline.decide import Policy, decide

_QUERIES_A_CLASS = 15
_LABELS_AT_ONCE = 200
_NORMAL_95 = 1.96


@dataclass(frozen=True)
class Protocol:
    ways: int = 5
    shots: int = 1
    episodes: int = 600
    seed: int = 0


@dataclass(frozen=True)
class EpisodeResults:
    """Shares are in percent."""

    ways: int
    shots: int
    episodes: int
    accuracy: float
    interval: float  # half the width of the 95% interval
    unknown: float
    classes: int
    images: int
    errors: int


def evaluate_episodes(
    embedder: Embedder,
    test: TestData,
    request: LabelRequest,
    protocol: Protocol,
    policy: Policy,
) -> EpisodeResults:
    """Closed-set. The request's labels only give spellings and descriptions."""
    _check_enough(len(test.classes), protocol)
    data = test.features(embedder)
    classes = _usable_classes(data, protocol)
    if recipe := embedder.bundle.manifest.episodic:
        classes = _new_classes(classes, data, recipe.class_names, protocol)
    listed = {label.key: label for label in request.labels}
    labels = [listed.get(label.key, label) for label in data.classes]
    # Baked examples would be extra shots.
    files = {name: file for name, file in embedder.bundle.manifest.files.items() if name != NONE_EXAMPLES}
    bundle = replace(embedder.bundle, manifest=replace(embedder.bundle.manifest, examples=None, files=files))
    if bundle.manifest.text:  # or the text encoder would be loaded for each episode with a new name
        starts = range(0, len(classes), _LABELS_AT_ONCE)
        with stage("Encoding labels", len(starts)) as advance, quietly():
            for start in starts:
                firsts = [rows[:1] for rows in classes[start : start + _LABELS_AT_ONCE]]
                load_head(bundle, _with_examples(request, labels, data, firsts))
                advance()
    accuracies, unknown = [], []
    with stage("Scoring episodes", protocol.episodes) as advance, quietly():
        for drawn in draw_episodes(classes, protocol):
            head = load_head(
                bundle, _with_examples(request, labels, data, [rows[: protocol.shots] for rows in drawn])
            )
            shares = []
            for target, rows in enumerate(drawn):
                queries = rows[protocol.shots :]
                is_blank = None if data.is_blank is None else data.is_blank[queries]
                (scores,) = head.in_batches(data.vectors[queries], is_blank)
                shares.append(np.mean(scores.logits.argmax(axis=1) == target))
                unknown += (decide(scores, policy).given == 0).tolist()
            accuracies.append(100 * np.mean(shares))
            advance()
    return EpisodeResults(
        ways=protocol.ways,
        shots=protocol.shots,
        episodes=protocol.episodes,
        accuracy=float(np.mean(accuracies)),
        interval=_NORMAL_95 * float(np.std(accuracies, ddof=1)) / math.sqrt(len(accuracies)),
        unknown=100 * float(np.mean(unknown)),
        classes=len(classes),
        images=sum(map(len, classes)),
        errors=data.unreadable,
    )


def draw_episodes(classes: list[Indices], protocol: Protocol) -> Iterator[list[Indices]]:
    """For each of an episode's classes, the rows of its examples and then of its queries."""
    random = np.random.default_rng(protocol.seed)
    for _ in range(protocol.episodes):
        chosen = random.choice(len(classes), protocol.ways, replace=False)
        yield [random.permutation(classes[index])[: protocol.shots + _QUERIES_A_CLASS] for index in chosen]


def _with_examples(
    request: LabelRequest, labels: list[Label], data: Features, groups: list[Indices]
) -> LabelRequest:
    """`labels` are the data's classes, and each of the `groups` has the rows of one's examples."""
    drawn, rows = [labels[data.targets[group[0]]] for group in groups], np.concatenate(groups)
    targets = np.repeat(np.arange(len(groups)), len(groups[0]))
    return replace(request, labels=drawn, examples=Features(drawn, data.vectors[rows], targets))


def _usable_classes(data: Features, protocol: Protocol) -> list[Indices]:
    """The rows of each class that has a query to spare. A copy of an example would be no test."""
    rows = np.array(sorted({digest_of(vector): row for row, vector in enumerate(data.vectors)}.values()))
    if copies := len(data.targets) - len(rows):
        log.warning(f"Left out copies of other images: {copies:,}.")
    is_small = np.bincount(data.targets[rows], minlength=len(data.classes)) <= protocol.shots
    _check_enough(int((~is_small).sum()), protocol)
    if is_small.any():
        log.warning(
            f"Left out classes with no image to spare after {protocol.shots:,} for examples: "
            f'{is_small.sum():,}, such as "{data.classes[is_small.argmax()].name}".'
        )
    return [rows[data.targets[rows] == index] for index in np.flatnonzero(~is_small)]


def _new_classes(
    classes: list[Indices], data: Features, trained_on: Sequence[str], protocol: Protocol
) -> list[Indices]:
    """Those that a network was trained on would flatter it."""
    known = {Label(name).key for name in trained_on}
    new = [rows for rows in classes if data.classes[data.targets[rows[0]]].key not in known]
    if len(new) < protocol.ways:
        raise DataError(
            f"--ways {protocol.ways} needs {protocol.ways:,} classes that the bundle was not trained on, and "
            f"the data has {len(new):,}. If other classes only share those names, rename them."
        )
    if left_out := len(classes) - len(new):
        log.warning(f"Left out classes that the bundle was trained on: {left_out:,}.")
    return new


def _check_enough(classes: int, protocol: Protocol) -> None:
    if classes < protocol.ways:
        raise DataError(
            f"--ways {protocol.ways} --shots {protocol.shots} needs {protocol.ways:,} classes of "
            f"{protocol.shots + 1:,} images or more, and the data has no more than {classes:,}."
        )
