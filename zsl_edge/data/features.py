"""Embeds labelled photos."""

import hashlib
from collections.abc import Sequence
from itertools import repeat
from typing import Any

import numpy as np
from numpy.typing import NDArray

from zsl_edge.data.photos import LabelledPhoto
from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.arrays import Pixels
from zsl_runtime.core.errors import DataError, ImageError
from zsl_runtime.core.progress import log
from zsl_runtime.encoders.embedding import EmbeddingRun
from zsl_runtime.encoders.features import Features
from zsl_runtime.encoders.part import Part
from zsl_runtime.labels.label import Label
from zsl_runtime.media.decode import decode

_ERRORS_SHOWN = 10


def classes_of(photos: Sequence[LabelledPhoto]) -> list[Label]:
    """Each class as it was first spelt, in an order that does not depend on spelling or on the source."""
    first = {photo.label.key: photo.label for photo in reversed(photos)}
    return [first[key] for key in sorted(first)]


def photos_of(data: Features) -> list[LabelledPhoto]:
    """Empty for ready-made features."""
    columns = zip(data.paths or (), data.targets, data.times or (), data.boxes or repeat(None), strict=False)
    return [LabelledPhoto(path, data.classes[target], time, box=box) for path, target, time, box in columns]


def pixels_or_error(photo: LabelledPhoto, recipe: ImageRecipe) -> Pixels | ImageError:
    picture = photo.picture()
    content = picture.content
    try:
        return decode(content() if callable(content) else content, recipe, *picture.regions)
    except ImageError as error:
        return error


def digest_of(array: NDArray[Any]) -> bytes:
    """Tells copies apart without holding each again: an array may be a whole picture or feature map."""
    return hashlib.sha256(array.tobytes()).digest()


def embed_photos(run: EmbeddingRun, photos: Sequence[LabelledPhoto]) -> Features:
    return readable(photos, run.embed_each([photo.picture() for photo in photos]))


def readable(photos: Sequence[LabelledPhoto], arrays: Sequence[Part | NDArray[Any] | ImageError]) -> Features:
    """Unreadable images are reported and left out, but a class must keep at least one."""
    classes = classes_of(photos)
    index_of = {label.key: index for index, label in enumerate(classes)}
    results = list(zip(photos, arrays, strict=True))
    good = [(photo, result) for photo, result in results if not isinstance(result, ImageError)]
    bad = [(photo, result) for photo, result in results if isinstance(result, ImageError)]
    covered = {photo.label.key for photo, _ in good}
    for photo, error in bad:
        if photo.label.key not in covered:
            raise DataError(f'The class "{photo.label.name}" has no readable image. {photo.place}: {error}.')
    warn_of_unreadable(bad)
    # So that a table's order changes nothing.
    good.sort(key=lambda item: (item[0].label.key, item[0].path, item[0].time or 0, item[0].box or ()))
    return Features(
        classes,
        np.stack([item.vector if isinstance(item, Part) else item for _, item in good]),
        np.array([index_of[photo.label.key] for photo, _ in good]),
        [photo.path for photo, _ in good],
        len(bad),
        np.array([isinstance(item, Part) and item.is_blank for _, item in good]),
        [photo.time for photo, _ in good],
        [photo.box for photo, _ in good],
        [item.windows if isinstance(item, Part) else None for _, item in good],
    )


def warn_of_unreadable(bad: Sequence[tuple[LabelledPhoto, ImageError]]) -> None:
    for photo, error in bad[:_ERRORS_SHOWN]:
        log.warning(f"Left out {photo.place}: {error}.")
    if len(bad) > _ERRORS_SHOWN:
        log.warning(f"Left out {len(bad) - _ERRORS_SHOWN:,} more unreadable images.")
