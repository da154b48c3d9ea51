"""What comes before the model: each region of a picture is found in the cache, or else decoded."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.cache.file_content import FileIndex, FileVersion, digest_of, settled_identity
from zsl_runtime.core.arrays import Floats, Pixels
from zsl_runtime.core.errors import ImageError
from zsl_runtime.core.origin import Origin, UnitBox
from zsl_runtime.encoders.drafts import Drafting
from zsl_runtime.encoders.embedded import Embedded
from zsl_runtime.encoders.image_cache import Entry, ImageCache, Stamps
from zsl_runtime.encoders.keys import draft_key, frame_key, photo_key
from zsl_runtime.encoders.upgrade import decodes_as_earlier
from zsl_runtime.encoders.windows import Windows
from zsl_runtime.media.blank import is_blank
from zsl_runtime.media.decode import Content, PictureInfo, decode_parts, info_of
from zsl_runtime.media.detections.detection import Detection
from zsl_runtime.media.formats import has_video_ending, holds_video
from zsl_runtime.media.items import Failure, Picture, Still
from zsl_runtime.media.readers.raster import MAX_PIXELS
from zsl_runtime.media.region import Region
from zsl_runtime.media.stamps import without_stamps

_STILL_PREFIX = "still "
_LARGEST_PHOTO_BYTES = 8 * MAX_PIXELS  # a larger file is most likely none, and is not read to its end


@dataclass
class Miss:
    """A picture that the cache does not have."""

    origin: Origin
    region: Region | None
    info: PictureInfo
    pixels: Pixels
    key: str | None  # if its vector is to be kept
    is_blank: bool
    stamps: Stamps
    drafting: Drafting | None
    vector: Future[Floats] | None = None
    draft: Entry | None = None
    draft_stands: bool = False

    def draft_check(self) -> Callable[[Floats], bool] | None:
        """For the encoder's thread, which then need not let go of the picture between its two runs."""
        if not self.drafting:
            return None
        check = self.drafting.check.for_image(self._embedded(self._entry(np.zeros(0, np.float32))))

        def is_sure(output: Floats) -> bool:
            if np.isfinite(output).all():
                self.draft = self._entry(output)
                self.draft_stands = check.is_sure(self._embedded(self.draft))
            return self.draft_stands

        return is_sure

    def completed(self, output: Floats, cache: ImageCache | None) -> Embedded:
        """`output` is the encoder's: a vector, or one followed by its windows'."""
        entry = self.draft if self.draft and self.draft_stands else self._entry(output)
        if cache and self.key:
            if self.drafting and self.draft:
                cache.save(draft_key(self.key, self.drafting.encoder_digest), self.draft, self.stamps)
            if not self.draft_stands:
                cache.save(self.key, entry, self.stamps)
        image = self._embedded(entry)
        return replace(image, ran_twice=True) if self.drafting and not self.draft_stands else image

    def _entry(self, output: Floats) -> Entry:
        vector, windows = (output[0].copy(), Windows.of(output[1:])) if output.ndim > 1 else (output, None)
        return Entry(vector, windows, self.is_blank, self.info)

    def _embedded(self, entry: Entry) -> Embedded:
        return _embedded(entry, self.key, self.origin, self.region)


Prepared = Embedded | Miss | Failure


@dataclass(frozen=True)
class Preparer:
    recipe: ImageRecipe
    cache: ImageCache | None
    hides_stamps: bool
    with_windows: bool
    drafting: Drafting | None = None

    def prepare(self, picture: Picture) -> list[Prepared]:
        """One for each region, or a single failure if the picture cannot be read.

        Files and their frames are cached. An image in memory may well be a camera's, so it is not.
        """
        origin, content, regions = picture.origin, picture.content, picture.regions or (None,)
        key = self._known_key(picture)
        found = self._cached_regions(key, origin, regions)
        if all(found):
            return list(filter(None, found))
        try:
            if callable(content):
                return self._frame(origin, content(), regions, key)
            if self.cache and isinstance(content, str):
                return self._file(origin, content, regions, self.cache.photos)
            return self._photo(origin, content, regions, None)
        except ImageError as error:
            return [Failure(origin, str(error))]

    def info_of(self, picture: Picture) -> PictureInfo:
        """From the cache, if that has the whole picture. Raises `ImageError`."""
        (found,) = self._cached_regions(self._known_key(picture), picture.origin, [None])
        return found.info if found and found.info else picture_info(picture)

    def as_photo(self, picture: Picture) -> Picture | None:
        """None if it is a video. Not even the first bytes are read of a photo that the index has."""
        if not isinstance(path := picture.content, str):
            return picture
        digest = self._known_key(picture)
        if (not digest or has_video_ending(path)) and holds_video(path):
            return None
        return Picture(picture.origin, path, picture.regions, digest or "")

    def cached(
        self, key: str | None, origin: Origin, region: Region | None, info: PictureInfo | None = None
    ) -> Embedded | None:
        """A frame's entry serves any video that has those pixels, so its `info` must be given.

        Where drafts are checked, the draft decides which vector is used, whatever else the cache holds.
        """
        if not (self.cache and key):
            return None
        find = partial(self.cache.find, hide_stamps=self.hides_stamps, with_windows=self.with_windows)

        def embedded(entry: Entry | None) -> Embedded | None:
            return entry and _embedded(entry._replace(info=info) if info else entry, key, origin, region)

        if not self.drafting:
            return embedded(find(key))
        draft = embedded(find(draft_key(key, self.drafting.encoder_digest)))
        if not draft or self.drafting.check.for_image(draft).is_sure(draft):
            return draft
        exact = embedded(find(key))
        return exact and replace(exact, ran_twice=True)

    def frame_part(
        self, origin: Origin, region: Region | None, info: PictureInfo, pixels: Pixels | ImageError
    ) -> Prepared:
        """One region of a frame that is decoded already."""
        key = (
            frame_key(digest_of(pixels.tobytes())) if self.cache and isinstance(pixels, np.ndarray) else None
        )
        return self.cached(key, origin, region, info) or self._new(origin, region, info, pixels, key)

    def _known_key(self, picture: Picture) -> str | None:
        """Of the whole picture, if that can be had without reading its file."""
        content = picture.content
        if self.cache and isinstance(content, str):
            if picture.digest is not None:
                return picture.digest
            indexed = self.cache.photos.find(content)
            return indexed.digest if indexed else None
        if self.cache and isinstance(content, Still) and (identity := settled_identity(content.path)):
            return f"{_STILL_PREFIX}{identity} {content.time}"
        return None

    def _cached_regions(
        self, key: str | None, origin: Origin, regions: Sequence[Region | None]
    ) -> Sequence[Embedded | None]:
        if not (self.cache and key):
            return [None] * len(regions)
        if not key.startswith(_STILL_PREFIX):
            return [self.cached(photo_key(key, region), origin, region) for region in regions]
        frames = ((self.cache.find_frame_key(photo_key(key, region)), region) for region in regions)
        return [frame and self.cached(frame[0], origin, region, frame[1]) for frame, region in frames]

    def _frame(
        self, origin: Origin, frame: Content, regions: Sequence[Region | None], key: str | None
    ) -> list[Prepared]:
        (info, parts), results = decode_parts(frame, self.recipe, regions), list[Prepared]()
        for region, part in zip(regions, parts, strict=True):
            results.append(result := self.frame_part(origin, region, info, part))
            if self.cache and key and not isinstance(result, Failure) and result.key:
                self.cache.save_frame_key(photo_key(key, region), result.key, info.size)
        return results

    def _file(
        self, origin: Origin, path: str, regions: Sequence[Region | None], index: FileIndex
    ) -> list[Prepared]:
        version = FileVersion.of(path, _LARGEST_PHOTO_BYTES, keep_content=True)
        if not version:
            return self._photo(origin, path, regions, None)
        found = self._cached_regions(version.digest, origin, regions)
        missing = [region for region, hit in zip(regions, found, strict=True) if not hit]
        new = iter(self._photo(origin, version.content or path, missing, version) if missing else ())
        index.add(version)
        return [hit or next(new) for hit in found]

    def _photo(
        self, origin: Origin, content: Content, regions: Sequence[Region | None], version: FileVersion | None
    ) -> list[Prepared]:
        info, parts = decode_parts(content, self.recipe, regions)
        is_unchanged = version and (isinstance(content, bytes) or version == FileVersion.of(str(content)))
        digest = version.digest if version and is_unchanged else None
        return [
            self._new(origin, region, info, part, digest and photo_key(digest, region), content)
            for region, part in zip(regions, parts, strict=True)
        ]

    def _new(
        self,
        origin: Origin,
        region: Region | None,
        info: PictureInfo,
        pixels: Pixels | ImageError,
        key: str | None,
        photo: Content | None = None,
    ) -> Prepared:
        if isinstance(pixels, ImageError):
            return failure(origin, region, info, str(pixels))
        clean = without_stamps(pixels)
        stamps = Stamps.NONE if clean is pixels else Stamps.HIDDEN if self.hides_stamps else Stamps.SHOWN
        shown = clean if self.hides_stamps else pixels
        miss = Miss(origin, region, info, shown, key, is_blank(pixels), stamps, self.drafting)
        vector = self._from_earlier_release(miss, photo)
        return miss if vector is None else miss.completed(vector, self.cache)

    def _from_earlier_release(self, miss: Miss, photo: Content | None) -> Floats | None:
        """Such an entry lacks what only decoding tells, but spares the model."""
        if (
            not (self.cache and miss.key)
            or miss.stamps is Stamps.HIDDEN
            or self.with_windows
            or self.drafting
        ):
            return None
        vector = self.cache.get(miss.key, of_earlier_encoder=True)
        if vector is None or photo is None:
            return vector
        return vector if isinstance(photo, bytes) and decodes_as_earlier(photo) else None


def picture_info(picture: Picture) -> PictureInfo:
    """Raises `ImageError`."""
    return info_of(picture.content() if callable(picture.content) else picture.content)


def failure(origin: Origin, region: Region | None, info: PictureInfo, cause: str) -> Failure:
    """Of one region of a picture that could be read."""
    return Failure(
        replace(origin, taken=info.taken or origin.taken, region=region.name if region else None), cause
    )


def _embedded(entry: Entry, key: str | None, origin: Origin, region: Region | None) -> Embedded:
    vector, windows, is_blank, info = entry
    if not (region or info.taken):
        return Embedded(origin, vector, key, is_blank, windows, info)
    name, box = (region.name, region.fractions(*info.size, info.turn)) if region else (None, None)
    origin = replace(origin, taken=info.taken or origin.taken, region=name, box=box)
    crop = _crop(region, info) if isinstance(region, Detection) else None
    return Embedded(origin, vector, key, is_blank, windows, info, crop)


def _crop(box: Detection, info: PictureInfo) -> UnitBox:
    (width, height), (left, top, right, bottom) = info.size, box.box(*info.size, info.turn)
    return left / width, top / height, (right - left) / width, (bottom - top) / height
