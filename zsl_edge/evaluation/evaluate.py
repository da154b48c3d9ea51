"""Scores labelled data with a bundle, through the runtime that `classify` uses."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from zsl_edge.data import xlsa
from zsl_edge.data.features import classes_of, digest_of, embed_photos
from zsl_edge.data.photos import by_inner_folders, find_labelled_photos
from zsl_edge.evaluation.distractors import Distractors
from zsl_edge.evaluation.metrics import Flags, Outcomes, auroc
from zsl_runtime.core.arrays import Reals
from zsl_runtime.core.errors import DataError
from zsl_runtime.core.progress import log, stage
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.features import Features
from zsl_runtime.encoders.label_vectors import default_labels
from zsl_runtime.heads.adaptation import adapt
from zsl_runtime.heads.head import Head
from zsl_runtime.heads.loading import load_head
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.label import Label, refuse_same_class, with_missing


@dataclass(frozen=True)
class ClassResult:
    label: str
    seen: bool
    images: int
    accuracy: float
    unknown: float


@dataclass(frozen=True)
class Evaluation:
    head: Head
    data: Features
    outcomes: Outcomes
    is_unknown: Flags
    novelty: Reals | None  # as log-odds, which do not saturate
    distractors: Sequence[Label] = ()

    def by_class(self) -> list[ClassResult]:
        truth, right = self.outcomes.truth, self.outcomes.predictions() == self.outcomes.truth
        return [
            ClassResult(
                self.head.labels[index].name,
                bool(self.head.is_seen[index]),
                int(np.sum(truth == index)),
                100 * float(right[truth == index].mean()),
                100 * float(self.is_unknown[truth == index].mean()),
            )
            for index in np.unique(truth)
        ]

    def summary(self) -> dict[str, Any]:
        is_novel = ~self.head.is_seen[self.outcomes.truth]
        return asdict(self.outcomes.metrics()) | {
            "gate_auroc": None if self.novelty is None else auroc(self.novelty, is_novel),
            "unknown": 100 * float(self.is_unknown.mean()),
            "images": len(self.is_unknown),
            "errors": self.data.unreadable,
            "distractors": [label.name for label in self.distractors],
        }


class TestData:
    """Found and checked before any model is loaded."""

    __test__ = False  # not for pytest to collect

    def __init__(self, sources: Sequence[Path]) -> None:
        folder = xlsa.xlsa_folder(sources)
        self._ready_made = xlsa.read_xlsa(folder, xlsa.TEST)[0] if folder else None
        self._photos = [] if folder else find_labelled_photos(sources, held_out=True)
        self.classes = self._ready_made.classes if self._ready_made else classes_of(self._photos)

    def use_inner_folders(self) -> None:
        """As classes, if the data has them in groups."""
        if self._photos:
            self._photos = by_inner_folders(self._photos)
            self.classes = classes_of(self._photos)

    def features(self, embedder: Embedder) -> Features:
        if self._ready_made is None:
            return embed_photos(embedder, self._photos)
        bundle, head = embedder.bundle, embedder.bundle.manifest.head
        if bundle.manifest.image or not head or head.feature_size != self._ready_made.vectors.shape[1]:
            raise DataError(
                f"{bundle.folder} was not trained on these xlsa17 features. Train on that folder first."
            )
        return self._ready_made


def evaluate(
    embedder: Embedder,
    test: TestData,
    request: LabelRequest,
    threshold: float,
    distractors: Distractors | None = None,
    adapting: bool = False,
) -> Evaluation:
    """Closed-set. With no labels requested, the bundle's own compete with the data's classes."""
    bundle = embedder.bundle
    labels = list(request.labels) or with_missing(default_labels(bundle), test.classes)
    labels = with_missing(labels, request.examples.classes if request.examples else [])
    refuse_same_class(labels)
    index_of = {label.key: index for index, label in enumerate(labels)}
    for label in test.classes:
        if label.key not in index_of:
            raise label.error(
                "has images, but is not among the labels. Add it to them, or leave its images out."
            )
    added = []
    if distractors:
        tested = [labels[index_of[label.key]] for label in test.classes]
        added = distractors.choose(bundle, replace(request, labels=labels), tested)
    head = load_head(bundle, replace(request, labels=[*labels, *added]), embedder.gpu)
    data = test.features(embedder)
    if request.examples and (shared := _count_shared(request.examples, data)):
        log.warning(f"{shared:,} of the images are also examples, which flatters the result.")
    if adapting:
        head = adapt(head, data.with_content(), threshold)
    truth = np.array([index_of[label.key] for label in data.classes])[data.targets]

    parts: list[Outcomes] = []
    fits: list[float] = []
    novelty: list[float] = []
    with stage("Scoring", len(truth)) as advance:
        for scores in head.in_batches(data.vectors, data.is_blank):
            parts.append(Outcomes.of(scores.logits, truth[len(fits) :][: len(scores.logits)], head.is_seen))
            fits += scores.fit.tolist()
            novelty += [] if scores.novelty_log_odds is None else scores.novelty_log_odds.tolist()
            for _ in scores.logits:
                advance()
    is_unknown = np.array(fits) < threshold
    return Evaluation(
        head, data, Outcomes.joined(parts), is_unknown, np.array(novelty) if novelty else None, added
    )


def _count_shared(examples: Features, data: Features) -> int:
    known = set(map(digest_of, examples.vectors))
    return sum(digest_of(vector) in known for vector in data.vectors)
