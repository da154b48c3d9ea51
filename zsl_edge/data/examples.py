"""The photos that `--examples` names."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from zsl_edge.data.features import classes_of, embed_photos
from zsl_edge.data.photos import LabelledPhoto, find_labelled_photos
from zsl_runtime.core.errors import DataError
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.features import Features
from zsl_runtime.heads.examples.head import check_size
from zsl_runtime.heads.examples.none import MOST_NONE_EXAMPLES
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.label import Label, distinct_readings, with_missing

MAX_EXAMPLES = 20_000


def split_off_none(photos: Sequence[LabelledPhoto]) -> tuple[list[LabelledPhoto], list[LabelledPhoto]]:
    """Those that show a label; and of those that show none, an even sample of as many as a head uses."""
    none = sorted(
        (photo for photo in photos if photo.label.is_none), key=lambda photo: (photo.path, photo.time or 0)
    )
    step = 1 + len(none) // MOST_NONE_EXAMPLES
    return [photo for photo in photos if not photo.label.is_none], none[::step]


def with_legible_names(labels: Sequence[Label], classes: Sequence[Label]) -> list[Label]:
    """`labels`, and those `classes` whose names the text encoder can tell from each other and from them."""
    readings = distinct_readings(with_missing(labels, classes))
    return with_missing(labels, (label for label in classes if label.words in readings))


class ExamplePhotos:
    """Found and checked before any model is loaded."""

    def __init__(
        self, source: str | os.PathLike[str] | None, labels: Sequence[Label], multi_label: bool = False
    ) -> None:
        if source is not None and not os.path.exists(source):
            raise DataError(f"There is no folder of examples {source}.")
        tags = labels if multi_label else None
        self.photos = (
            [] if source is None else find_labelled_photos([Path(source)], skip_empty=True, tags=tags)
        )
        if source is not None and not self.photos:
            raise DataError(f"{source} has no images in its folders.")
        if len(self.photos) > MAX_EXAMPLES:
            raise DataError(
                f"{source} has {len(self.photos):,} examples, over the limit of {MAX_EXAMPLES:,}. "
                "Use fewer, or `zsl-edge train`."
            )
        labelled, _ = split_off_none(self.photos)
        self.classes = classes_of(labelled)
        check_size(len(labelled), len(with_missing(labels, self.classes)))

    def embed(self, embedder: Embedder, cropped: Sequence[LabelledPhoto] = ()) -> Features:
        """As the images will be. Where names alone decide, that is without stamped text."""
        manifest = embedder.bundle.manifest
        by_names = not (self.classes or manifest.examples or manifest.head or manifest.episodic)
        return embed_photos(embedder.for_run(by_names), cropped or self.photos)

    def add_to(
        self, request: LabelRequest, embedder: Embedder, cropped: Sequence[LabelledPhoto] = ()
    ) -> LabelRequest:
        return replace(request, examples=self.embed(embedder, cropped)) if self.photos else request
