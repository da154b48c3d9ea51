"""The photos that `examples` names or holds."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from zsl_edge.data.features import classes_of, embed_photos
from zsl_edge.data.photos import InMemory, LabelledPhoto, accepted_as_empty, find_labelled_photos, is_unknown
from zsl_runtime.core.errors import DataError
from zsl_runtime.encoders.embedding import Embedder
from zsl_runtime.encoders.features import Features
from zsl_runtime.heads.examples.head import check_size
from zsl_runtime.heads.examples.none import MOST_NONE_EXAMPLES
from zsl_runtime.heads.request import LabelRequest
from zsl_runtime.labels.label import Label, distinct_readings, with_missing
from zsl_runtime.media.items import Failure
from zsl_runtime.media.sources import Finder, PicturesByLabel, each_source, is_one_source
from zsl_runtime.pipeline.known_pictures import Place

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
        self,
        source: str | os.PathLike[str] | PicturesByLabel | None,
        labels: Sequence[Label],
        multi_label: bool = False,
        taught: Sequence[LabelledPhoto] = (),
    ) -> None:
        """`taught` are those that `watch` has beside the user's `source`."""
        self.photos: list[LabelledPhoto] = []
        self.paths: list[str | os.PathLike[str]] = []  # as they were given
        self.empty: set[Place] = set()
        if isinstance(source, Mapping):
            self.photos = list(islice(self._in_mapping(source), MAX_EXAMPLES + 1))
        elif isinstance(source, str | os.PathLike):
            if not os.path.exists(source):
                raise DataError(f"There is no folder of examples {source}.")
            self.paths, tags = [source], labels if multi_label else None
            self.photos = find_labelled_photos([Path(source)], skip_empty=True, tags=tags)
            self.empty = set() if os.path.isdir(source) else accepted_as_empty(Path(source), tags)
            if not self.photos:
                raise DataError(f"{source} has no images in its folders.")
        elif source is not None:
            raise DataError(
                "`examples` takes a folder, a table, or a mapping from labels to pictures, such as "
                f'{{"cat": ["cat.jpg"]}}. It was given a {type(source).__name__}.'
            )
        self.photos += taught
        if len(self.photos) > MAX_EXAMPLES:
            raise DataError(
                f"The examples are over the limit of {MAX_EXAMPLES:,}. Use fewer, or `zsl-edge train`."
            )
        labelled, _ = split_off_none(self.photos)
        self.classes = classes_of(labelled)
        check_size(len(labelled), len(with_missing(labels, self.classes)))

    def _in_mapping(self, examples: PicturesByLabel) -> Iterator[LabelledPhoto]:
        for name, given in examples.items():
            place = f"examples[{name!r}]"
            if not (isinstance(name, str) and name.strip()):
                raise DataError(f"{place}: a label must be text, and not empty.")
            if is_unknown(name):
                continue
            label = Label(name.strip(), origin=place)
            for index, source in enumerate(each_source(given) if isinstance(given, Iterable) else [given]):
                if not is_one_source(source):
                    raise DataError(
                        f"{place} holds a {type(source).__name__}. A picture is a path, a PIL image, a uint8 "
                        "array, or a photo's bytes or open file."
                    )
                if isinstance(source, str | os.PathLike):
                    self.paths.append(source)
                for found in Finder().find([source]):
                    if isinstance(found, Failure):
                        raise DataError(f"{found.origin.source or f'{place}[{index}]'}: {found.cause}.")
                    if isinstance(found.content, str):
                        yield LabelledPhoto(found.content, label)
                    else:
                        yield LabelledPhoto(f"{place}[{index}]", label, in_memory=InMemory(found))

    def embed(self, embedder: Embedder, cropped: Sequence[LabelledPhoto] = ()) -> Features:
        """As the images will be. Where names alone decide, that is without stamped text."""
        manifest = embedder.bundle.manifest
        by_names = not (self.classes or manifest.examples or manifest.head or manifest.episodic)
        return embed_photos(embedder.for_run(by_names or manifest.hides_banners), cropped or self.photos)

    def add_to(
        self, request: LabelRequest, embedder: Embedder, cropped: Sequence[LabelledPhoto] = ()
    ) -> LabelRequest:
        return replace(request, examples=self.embed(embedder, cropped)) if self.photos else request
