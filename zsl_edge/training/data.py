"""Gathers what training needs: features, and a description of every class. Mistakes show before embedding."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from zsl_edge.data import xlsa
from zsl_edge.data.examples import split_off_none
from zsl_edge.data.features import classes_of, digest_of, embed_photos
from zsl_edge.data.photos import find_labelled_photos
from zsl_edge.training.methods import Model
from zsl_edge.training.options import TrainOptions
from zsl_export.cached_encoders import cached_embedder
from zsl_export.options import DEFAULT_ENCODER, ExportOptions, Target, choose_target
from zsl_runtime.backends.devices import target_for
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import ATTRIBUTES, WORD_VECTORS
from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.errors import DataError, LabelError
from zsl_runtime.core.progress import log
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.features import Features
from zsl_runtime.encoders.label_vectors import name_vectors
from zsl_runtime.heads.names import NameScorer
from zsl_runtime.labels.descriptions import describe, read_table
from zsl_runtime.labels.label import Label, refuse_same_class
from zsl_runtime.labels.table import Table

MAX_SEEN_CLASSES = 5_000
_IMAGES_TO_TEST_A_NAME = 15
_ZOOM_NEEDS = (
    "--zoom trains through a ResNet or DINOv2 encoder. "
    "Give one, such as --encoder microsoft/resnet-18, with --attributes or --word-vectors."
)


@dataclass(frozen=True)
class TrainingData:
    images: Features  # its classes are the seen ones
    unseen: list[Label]
    tables: list[Table]
    encoder: Bundle | None = None
    names: Floats | None = None  # of the seen classes and then the unseen ones, if the encoder reads text
    none: Features | None = None  # pictures of no class, which are passed on and not trained on

    def informative_names(self) -> NDArray[np.bool_]:
        """For each seen class, whether its name alone would keep most of its images from being unknown."""
        classes, encoder = self.images.classes, self.encoder
        if self.names is None or not encoder or not encoder.manifest.names:
            return np.zeros(len(classes), bool)
        scorer = NameScorer(encoder, classes, self.names[: len(classes)])
        medians = []
        for index in range(len(classes)):
            vectors = self.images.vectors[self.images.targets == index]
            sample = vectors[:: max(1, len(vectors) // _IMAGES_TO_TEST_A_NAME)]
            medians.append(np.median(scorer.match(sample)[:, index]))
        return np.array(medians) >= 0


def gather_data(options: TrainOptions, method: type[Model]) -> TrainingData:
    if folder := xlsa.xlsa_folder(options.data):
        if options.encoder or options.precision or options.zoom:
            raise DataError(
                f"{folder} holds ready-made features, so --encoder, --precision and --zoom do not apply."
            )
        data, attributes = xlsa.read_xlsa(folder, xlsa.TRAINING)
        seen, unseen, tables = _describe_classes(data.classes, options, [attributes], method)
        return TrainingData(replace(data, classes=seen), unseen, tables)

    if options.zoom and not options.encoder:  # before a download
        raise DataError(_ZOOM_NEEDS)
    photos, none_photos = split_off_none(find_labelled_photos(options.data))
    seen, unseen, tables = _describe_classes(classes_of(photos), options, [], method)
    embedder = training_embedder(options)
    encoder, names = embedder.bundle, None
    if options.zoom and encoder.manifest.text:
        raise DataError(_ZOOM_NEEDS)
    if encoder.manifest.text:
        try:
            names = name_vectors(encoder, [*seen, *unseen], options.prompts)
        except LabelError:
            if method.always_reads_names or not tables:  # else they would only have been a baseline
                raise
    elif not tables:
        raise DataError(f"{options.encoder} cannot read names. Give --attributes or --word-vectors.")
    images = without_copies(embed_photos(embedder.for_run(), photos))
    none = embed_photos(embedder.for_run(), none_photos) if none_photos else None
    return TrainingData(replace(images, classes=seen), unseen, tables, encoder, names, none)


def training_embedder(options: TrainOptions) -> Embedder:
    target_for(options.device)  # a named device that is absent is refused before a download
    target = choose_target(Target(options.device.kind), options.precision)
    wanted = ExportOptions(options.encoder or DEFAULT_ENCODER, options.precision, target=target)
    return cached_embedder(wanted, options.device)


def without_copies(data: Features) -> Features:
    """A copy of a training image among the held-out ones would make validation far too trusting."""
    keys = list(zip(data.targets, map(digest_of, data.vectors), strict=True))
    first = {key: row for row, key in reversed(list(enumerate(keys)))}
    if copies := len(keys) - len(first):
        log.warning(f"Left out copies of other images of their class: {copies:,}.")
    return data.subset(np.array([first[key] == row for row, key in enumerate(keys)]))


def _describe_classes(
    classes: Sequence[Label], options: TrainOptions, built_in: list[Table], method: type[Model]
) -> tuple[list[Label], list[Label], list[Table]]:
    """Seen classes as the labels spell and describe them, the other labels, and tables that cover both."""
    if not method.fewest_classes <= len(classes) <= MAX_SEEN_CLASSES:
        raise DataError(
            f"This method takes from {method.fewest_classes} to {MAX_SEEN_CLASSES:,} classes, "
            f"and the data has {len(classes):,}."
        )
    refuse_same_class(options.labels)
    listed = {label.key: label for label in options.labels}
    seen = [listed.pop(label.key, label) for label in classes]
    if method.needs_unseen and not listed:
        raise DataError(
            "This method learns about the unseen classes in training, so it must be told them. "
            "Give --classes with at least one label that has no images."
        )
    labels = [*seen, *listed.values()]
    tables = [
        read_table(kind, options.tables[kind], labels)
        for kind in (ATTRIBUTES, WORD_VECTORS)
        if kind in options.tables
    ]
    for table in tables or built_in:
        if not np.ptp(describe(labels, [table])[: len(seen)], axis=0).any():
            raise DataError(
                f"{table.source} describes every seen class alike, so nothing can be learned from it."
            )
    return seen, list(listed.values()), tables or built_in
