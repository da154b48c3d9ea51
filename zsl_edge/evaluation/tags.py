"""Scores `--multi-label` on pictures whose labels are all known."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from zsl_edge.data.features import classes_of, digest_of, warn_of_unreadable
from zsl_edge.data.photos import LabelledPhoto, find_labelled_photos
from zsl_edge.data.xlsa import xlsa_folder
from zsl_edge.evaluation.evaluate import labels_to_evaluate, named_classes, warn_of_shared
from zsl_edge.evaluation.metrics import Flags, percent_of
from zsl_edge.evaluation.precision import PrecisionCurve, Tradeoff
from zsl_edge.evaluation.visits import NOT_SAMPLED, Place, embed_card, place_of
from zsl_runtime.core.arrays import Reals, sigmoid
from zsl_runtime.core.errors import DataError, ImageError
from zsl_runtime.core.progress import log, stage
from zsl_runtime.encoders.embedding import Embedder, EmbeddingRun
from zsl_runtime.encoders.part import Part
from zsl_runtime.heads.head import Head
from zsl_runtime.heads.loading import load_head
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.label import Label, without
from zsl_runtime.labels.negation import find_negations
from zsl_runtime.media.items import Failure
from zsl_runtime.pipeline.decide import DECIMALS, Batch, Decider, Policy
from zsl_runtime.pipeline.options import SourceOptions

_NAMES_SHOWN = 5

_Result = tuple[bytes, Reals] | ImageError  # the digest of a picture's vector, and its log-odds


@dataclass(frozen=True)
class TagResult:
    """Average precision is in percent, and the other two are from 0 to 1."""

    label: str
    seen: bool
    images: int  # that show it
    tagged: int
    average_precision: float | None
    precision: float | None
    recall: float | None


@dataclass(frozen=True)
class TagEvaluation:
    """Each array has a row for each photo and a column for each label."""

    head: Head
    photos: Sequence[LabelledPhoto]
    truth: Flags
    log_odds: Reals
    is_tagged: Flags
    tradeoff: Tradeoff  # over all pairs of a photo and a label that reach the threshold
    unreadable: int

    def by_label(self) -> list[TagResult]:
        return [
            TagResult(
                label.name,
                bool(is_seen),
                int(truth.sum()),
                int(tagged.sum()),
                100 * average_precision(log_odds, truth) if truth.any() else None,
                _share(truth[tagged]),
                _share(tagged[truth]),
            )
            for label, is_seen, truth, log_odds, tagged in zip(
                self.head.labels,
                self.head.is_seen,
                self.truth.T,
                self.log_odds.T,
                self.is_tagged.T,
                strict=True,
            )
        ]

    def summary(self) -> dict[str, Any]:
        truth, tagged, is_outsider = self.truth, self.is_tagged, self.truth.sum(axis=1) == 0
        is_unknown, scored = tagged.sum(axis=1) == 0, (row.average_precision for row in self.by_label())
        return {
            "map": float(np.mean([value for value in scored if value is not None])),
            "precision": _share(truth[tagged]),
            "recall": _share(tagged[truth]),
            "f1": float(2 * np.sum(truth & tagged) / (truth.sum() + tagged.sum())),
            "unknown": percent_of(is_unknown[~is_outsider]),
            "rejected": percent_of(is_unknown[is_outsider]),
            "min_confidence": self.tradeoff.chosen.min_confidence,
            "images": len(truth),
            "outsiders": int(is_outsider.sum()),
            "errors": self.unreadable,
        }


def average_precision(values: Reals, truth: Flags) -> float:
    """The mean precision at each true case, without interpolation. Equal values count together."""
    curve = PrecisionCurve.of(values, np.ones_like(truth), truth)
    return float(np.sum(np.diff(curve.right, prepend=0) * curve.right / curve.labelled) / truth.sum())


def find_tagged_photos(sources: Sequence[Path], labels: Sequence[Label]) -> list[LabelledPhoto]:
    """Once for each of its labels. A label that is not among the given ones changes no other's figures."""
    if xlsa_folder(sources):
        raise DataError("Ready-made features have one label each, so leave out --multi-label.")
    photos = find_labelled_photos(sources, held_out=True, tags=labels)
    classes = named_classes(classes_of(photos))
    if labels and (others := without(classes, labels)):
        if len(others) == len(classes):
            raise others[0].error("has images, but is not among the labels, nor is any other in the data.")
        names = ", ".join(f'"{label.name}"' for label in others[:_NAMES_SHOWN])
        more = f" and {len(others) - _NAMES_SHOWN:,} more" if others[_NAMES_SHOWN:] else ""
        log.warning(f"Not among the labels, and so not scored: {names}{more}.")
    return photos


def evaluate_tags(
    embedder: Embedder,
    photos: Sequence[LabelledPhoto],
    request: LabelRequest,
    policy: Policy,
    target_precision: float | None = None,
    options: SourceOptions | None = None,
) -> TagEvaluation:
    classes = named_classes(classes_of(photos))
    request = replace(request, labels=labels_to_evaluate(embedder.bundle, request, classes))
    head = load_head(embedder.bundle, request, embedder.gpu, multi_label=True)
    run = embedder.for_run(head.ignores_banners, decider := Decider(head, policy))

    def scored(distinct: Sequence[LabelledPhoto]) -> Iterable[_Result]:
        if not (options and options.motion):
            return (result for _, result in _scored(_embedded(run, distinct), decider))
        by_place = dict(
            _scored(embed_card(embedder, distinct, head, request.examples, options, decider), decider)
        )
        return (by_place.get(place_of(photo), NOT_SAMPLED) for photo in distinct)

    pictures, unreadable = _score_pictures(photos, scored)
    if request.examples:
        warn_of_shared(request.examples, run, (picture.digest for picture in pictures))
    truth = _truth(pictures, head.labels, classes)
    if not truth.any():
        raise DataError("No image that shows a label could be read.")
    log_odds = np.array([picture.log_odds for picture in pictures])
    fits = sigmoid(log_odds).round(DECIMALS)
    fitting = fits >= policy.threshold
    curve = PrecisionCurve.of(fits.ravel(), fitting.ravel(), truth.ravel())
    tradeoff = Tradeoff(curve, policy.min_confidence, target_precision, int(truth.sum()))
    is_tagged = fitting & (fits >= (tradeoff.chosen.min_confidence or 0))
    kept = [picture.photo for picture in pictures]
    return TagEvaluation(head, kept, truth, log_odds, is_tagged, tradeoff, unreadable)


class _Picture(NamedTuple):
    photo: LabelledPhoto
    digest: bytes  # of its vector
    log_odds: Reals
    shows: set[str]  # the keys of its labels


def _score_pictures(
    photos: Sequence[LabelledPhoto], scored: Callable[[Sequence[LabelledPhoto]], Iterable[_Result]]
) -> tuple[list[_Picture], int]:
    """And how many are unreadable. Copies under one name, as `--sort-into` makes for each tag, are one."""
    groups: dict[tuple[object, ...], list[LabelledPhoto]] = {}
    for photo in photos:
        groups.setdefault((os.path.abspath(photo.path), photo.time, photo.box), []).append(photo)
    pictures: dict[tuple[object, ...], _Picture] = {}
    unreadable, results = [], scored([group[0] for group in groups.values()])
    for result, group in zip(results, groups.values(), strict=True):
        if isinstance(result, ImageError):
            unreadable.append((group[0], result))
        else:
            identity = os.path.basename(group[0].path), group[0].time, result[0]
            picture = pictures.setdefault(identity, _Picture(group[0], *result, set()))
            picture.shows.update(photo.label.key for photo in group)
    warn_of_unreadable(unreadable)
    return list(pictures.values()), len(unreadable)


def _truth(pictures: Sequence[_Picture], labels: Sequence[Label], classes: Sequence[Label]) -> Flags:
    """Data that names `person`, and never `no person`, also says where that is true."""

    def shown(label: Label) -> Flags:
        return np.array([label.key in picture.shows for picture in pictures], bool)

    truth = {label: shown(label) for label in labels}
    for found in find_negations(labels):
        if without([found.label], classes) and not without(found.parts, classes):
            truth[found.label] = ~shown(found.thing) & (shown(found.subject) if found.subject else True)
    return np.column_stack(list(truth.values()))


def _embedded(run: EmbeddingRun, photos: Sequence[LabelledPhoto]) -> Iterator[Batch]:
    pictures = (photo.picture() for photo in photos)
    with stage("Scoring", len(photos)) as advance, closing(run.embed(pictures)) as batches:
        for batch in batches:
            for _ in batch:
                advance()
            yield batch


def _scored(batches: Iterable[Batch], decider: Decider) -> Iterator[tuple[Place, _Result]]:
    """Windows are too large to be held for all."""
    for batch in batches:
        scored = decider.scores([item for item in batch if isinstance(item, Part)])
        log_odds = (row for scores in scored for row in scores.fit_log_odds)
        for item in batch:
            if isinstance(item, Part):
                yield place_of(item.origin), (digest_of(item.vector), next(log_odds))
            elif isinstance(item, Failure):
                yield place_of(item.origin), ImageError(item.cause)


def _share(flags: Flags) -> float | None:
    return float(flags.mean()) if len(flags) else None
