"""The one path that images take: source -> decode -> encode -> decide."""

from collections.abc import Generator, Iterable
from contextlib import closing
from dataclasses import dataclass

from zsl_runtime.arrays import Pixels
from zsl_runtime.decide import Decider
from zsl_runtime.decode import decode
from zsl_runtime.errors import ImageError
from zsl_runtime.image_encoder import ImageEncoder
from zsl_runtime.parallel import map_in_order
from zsl_runtime.rows import Row, error_row
from zsl_runtime.sources import Photo


@dataclass(frozen=True)
class _Decoded:
    source: str | None
    pixels: Pixels


@dataclass(frozen=True)
class Pipeline:
    encoder: ImageEncoder
    decider: Decider

    def run(self, photos: Iterable[Photo | Row]) -> Generator[Row, None, None]:
        """One row for each item, in order. An item that is already a row passes through."""
        with closing(map_in_order(self._decode, photos)) as decoded:
            yield from map_in_order(self._classify, decoded)

    def _decode(self, photo: Photo | Row) -> _Decoded | Row:
        if isinstance(photo, Row):
            return photo
        try:
            return _Decoded(photo.source, decode(photo.content, self.encoder.recipe))
        except ImageError as error:
            return error_row(photo.source, str(error))

    def _classify(self, image: _Decoded | Row) -> Row:
        if isinstance(image, Row):
            return image
        return self.decider.row(image.source, self.encoder.encode(image.pixels))
