"""Scores labelled data with a bundle, through the runtime that `classify` uses."""

from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zsl_edge.data import xlsa
from zsl_edge.data.features import classes_of, digest_of, embed_photos, photos_of, readable
from zsl_edge.data.photos import by_inner_folders, find_labelled_photos
from zsl_edge.evaluation.distractors import Distractors
from zsl_edge.evaluation.metrics import Indices, Outcomes, auroc, percent_of
from zsl_edge.evaluation.precision import PrecisionCurve, Tradeoff
from zsl_edge.evaluation.visits import Visits, embed_card
from zsl_runtime.bundle import Bundle
from zsl_runtime.core.arrays import Reals
from zsl_runtime.core.errors import DataError
from zsl_runtime.core.progress import log, stage
from zsl_runtime.encoders.drafts import DraftCheck
from zsl_runtime.encoders.embedding import Embedder, EmbeddingRun
from zsl_runtime.encoders.features import Features
from zsl_runtime.encoders.label_vectors import default_labels
from zsl_runtime.encoders.part import Part
from zsl_runtime.heads.adaptation import adapt
from zsl_runtime.heads.head import Head, Scores
from zsl_runtime.heads.loading import load_head
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.label import NONE_LABEL, Label, refuse_same_class, with_missing, without
from zsl_runtime.pipeline.decide import REASONS, Decider, Policy, decide
from zsl_runtime.pipeline.options import SourceOptions

NO_LABEL = -1  # the class of a (none) image, and what an unknown one is given
_NAMES_FOR_NOTHING = ("blank", "empty")  # in camera traps' data
_EACH_ALONE = SourceOptions()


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
    truth: Indices  # for each image, its label
    given: Indices  # and the one that `classify` would give it
    outcomes: Outcomes  # this and `novelty` leave out the (none) images
    novelty: Reals | None  # as log-odds, which do not saturate
    tradeoff: Tradeoff
    distractors: Sequence[Label] = ()
    by_sequence: dict[str, Any] = field(default_factory=dict)

    def by_class(self) -> list[ClassResult]:
        truth, right = self.outcomes.truth, self.outcomes.predictions() == self.outcomes.truth
        is_unknown = self.given[self.truth != NO_LABEL] == NO_LABEL
        return [
            ClassResult(
                self.head.labels[index].name,
                bool(self.head.is_seen[index]),
                int(np.sum(truth == index)),
                100 * float(right[truth == index].mean()),
                100 * float(is_unknown[truth == index].mean()),
            )
            for index in np.unique(truth)
        ]

    def summary(self) -> dict[str, Any]:
        is_novel = ~self.head.is_seen[self.outcomes.truth]
        is_outsider, is_unknown = self.truth == NO_LABEL, self.given == NO_LABEL
        return asdict(self.outcomes.metrics()) | {
            "gate_auroc": None if self.novelty is None else auroc(self.novelty, is_novel),
            "right": percent_of((self.given == self.truth)[~is_outsider]),
            "unknown": percent_of(is_unknown[~is_outsider]),
            "rejected": percent_of(is_unknown[is_outsider]),
            **asdict(self.tradeoff.chosen),
            **self.by_sequence,
            "images": len(self.truth),
            "outsiders": int(is_outsider.sum()),
            "errors": self.data.unreadable,
            "distractors": [label.name for label in self.distractors],
        }


class _AlsoClosedSet(Decider):
    """Accuracy counts the best label of an unknown image too."""

    def are_sure(self, drafts: Sequence[Part]) -> NDArray[np.bool_]:
        return super().are_sure(drafts) & Decider(self.head, Policy(closed_set=True)).are_sure(drafts)


class TestData:
    """Found and checked before any model is loaded."""

    __test__ = False  # not for pytest to collect

    def __init__(self, sources: Sequence[Path]) -> None:
        folder = xlsa.xlsa_folder(sources)
        self._ready_made = xlsa.read_xlsa(folder, xlsa.TEST)[0] if folder else None
        self.photos = [] if folder else find_labelled_photos(sources, held_out=True)
        classes = self._ready_made.classes if self._ready_made else classes_of(self.photos)
        self.classes = named_classes(classes)

    def use_inner_folders(self) -> None:
        """As classes, if the data has them in groups. For episodes, which have no outsiders."""
        if self.photos:
            self.photos = by_inner_folders([photo for photo in self.photos if not photo.label.is_none])
            self.classes = classes_of(self.photos)

    def features(
        self, embedder: Embedder, hide_banners: bool = False, check: DraftCheck | None = None
    ) -> Features:
        if self._ready_made is None:
            return embed_photos(embedder.for_run(hide_banners, check), self.photos)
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
    policy: Policy,
    distractors: Distractors | None = None,
    options: SourceOptions = _EACH_ALONE,
    target_precision: float | None = None,
) -> Evaluation:
    """Closed-set. A `target_precision` takes the place of the policy's `min_confidence`."""
    bundle, labels = embedder.bundle, labels_to_evaluate(embedder.bundle, request, test.classes)
    index_of = {label.key: index for index, label in enumerate(labels)}
    tested = [labels[index_of[label.key]] for label in test.classes if label.key in index_of]
    for label in without(test.classes, labels):
        if not (tested and label.key in _NAMES_FOR_NOTHING):
            raise label.error(
                "has images, but is not among the labels. Add it to them, or leave its images out."
            )
        log.info(f'"{label.name}" is not among the labels, so its images count as {NONE_LABEL}.')
    added = []
    if distractors:
        added = distractors.choose(bundle, replace(request, labels=labels), tested)
    head = load_head(bundle, replace(request, labels=[*labels, *added]), embedder.gpu)
    check = None if options.adapt else _AlsoClosedSet(head, policy)
    if options.sequences or options.motion:
        visits = Visits(embed_card(embedder, test.photos, head, request.examples, options, check))
        data = readable(test.photos, visits.parts_of(test.photos))
    else:
        visits, data = None, test.features(embedder, head.ignores_banners, check)
    if request.examples:
        run = embedder.for_run(head.ignores_banners, check)
        warn_of_shared(request.examples, run, map(digest_of, data.vectors))
    if options.adapt:
        head = adapt(head, data.with_content(), policy.threshold)
    truth = np.array([index_of.get(label.key, NO_LABEL) for label in data.classes])[data.targets]
    scores = (
        visits.scores_of(photos_of(data), Decider(head, policy))
        if visits
        else head.in_batches(data.vectors, data.is_blank)
    )
    outcomes, decided, novelty = _score(head, scores, truth, policy)
    fitting, best, confidences = decided
    is_inside = truth != NO_LABEL
    curve = PrecisionCurve.of(confidences, fitting, best == truth)
    tradeoff = Tradeoff(curve, policy.min_confidence, target_precision)
    policy = replace(policy, min_confidence=tradeoff.chosen.min_confidence or 0)
    given = np.where(fitting & (confidences >= policy.min_confidence), best, NO_LABEL)
    novelty = None if novelty is None else novelty[is_inside]
    evaluation = Evaluation(head, data, truth, given, outcomes.subset(is_inside), novelty, tradeoff, added)
    if visits and options.sequences:
        names = (None if index == NO_LABEL else head.labels[index].name for index in truth)
        evaluation.by_sequence.update(visits.by_sequence(photos_of(data), names, Decider(head, policy)))
    return evaluation


def labels_to_evaluate(bundle: Bundle, request: LabelRequest, classes: Sequence[Label]) -> list[Label]:
    """With no labels requested, they are the bundle's own and the data's `classes`."""
    shown = request.examples.classes if request.examples else []
    labels = list(request.labels) or with_missing(default_labels(bundle), classes)
    labels = with_missing(labels, [label for label in shown if not label.is_none])
    refuse_same_class(labels)
    return labels


def named_classes(classes: Sequence[Label]) -> list[Label]:
    if not (named := [label for label in classes if not label.is_none]):
        raise DataError(f"The data has only {NONE_LABEL} pictures. Add some that show a label.")
    return named


def _score(
    head: Head, batches: Iterable[Scores], truth: Indices, policy: Policy
) -> tuple[Outcomes, list[NDArray[Any]], Reals | None]:
    """With whether any label fits each image, the best of them and its confidence; and novelty."""
    parts, decided, novelty, done = [], [], [], 0
    with stage("Scoring", len(truth)) as advance:
        for scores in batches:
            parts.append(
                Outcomes.of(scores.logits, truth[done : (done := done + len(scores.logits))], head.is_seen)
            )
            if scores.novelty_log_odds is not None:
                novelty.append(scores.novelty_log_odds)
            found = decide(scores, policy)
            decided.append((found.passed >= REASONS.index("unsure"), found.best, found.confidence))
            for _ in found.best:
                advance()
    columns = list(map(np.concatenate, zip(*decided, strict=True)))
    return Outcomes.joined(parts), columns, np.concatenate(novelty) if novelty else None


def warn_of_shared(examples: Features, run: EmbeddingRun, digests: Iterable[bytes]) -> None:
    """`digests` are of the vectors that `run` gave the images."""
    # An example's vector is exact, where its copy's may be a draft.
    if run.check and (photos := photos_of(examples)):
        examples = embed_photos(run, photos)
    known = set(map(digest_of, examples.vectors))
    if shared := sum(digest in known for digest in digests):
        verb = "is also an example" if shared == 1 else "are also examples"
        log.warning(f"{shared:,} of the images {verb}, which flatters the result.")
