"""What comes before the model: each region of a picture is found in the cache, or else decoded."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.cache.file_content import FileIndex, FileVersion, digest_of, settled_identity
from zsl_runtime.core.errors import ImageError
from zsl_runtime.core.origin import Origin
from zsl_runtime.encoders.image_cache import ImageCache, draft_key, frame_key, part_of, photo_key
from zsl_runtime.encoders.part import Banners, Part
from zsl_runtime.media.banners import without_banners
from zsl_runtime.media.blank import is_blank
from zsl_runtime.media.decode import Decoded, PictureInfo, decode_parts, info_of
from zsl_runtime.media.formats import holds_video
from zsl_runtime.media.items import Failure, MisnamedVideo, Picture
from zsl_runtime.media.moved import Moved
from zsl_runtime.media.readers.raster import MAX_PIXELS
from zsl_runtime.media.region import Region
from zsl_runtime.media.video.stills import Still

_STILL_PREFIX = "still "
_LARGEST_PHOTO_BYTES = 8 * MAX_PIXELS  # a larger file is most likely none, and is not read to its end

_Item = TypeVar("_Item", bound=Part | Failure)
Regions = Sequence[Region | None]  # None is the whole picture


@dataclass(frozen=True)
class Preparer:
    """It works alike on a thread and, without `is_sure`, pickled to a worker process."""

    recipe: ImageRecipe
    cache: ImageCache | None
    hides_banners: bool = False
    with_windows: bool = False
    draft_digest: str | None = None  # of the draft's graph, if cached drafts may serve
    is_sure: Callable[[Part], bool] | None = None  # without it, the caller must check the cached drafts

    def prepare(self, picture: Picture) -> list[Part | Failure]:
        """Gives a part for each region, or a single failure if the picture cannot be read.

        Files and their frames are cached. An image in memory may well be a camera's, so it is not.
        """
        if not any(isinstance(region, Moved) for region in picture.regions):
            return self.prepare_each(picture, picture.regions or (None,))
        groups = [[one.within, one] if isinstance(one, Moved) else [one] for one in picture.regions]
        looks = self.exact.prepare_each(picture, [region for group in groups for region in group])
        if len(looks) == 1:
            return looks
        return [with_closer(*(looks.pop(0) for _ in group)) for group in groups]

    @property
    def exact(self) -> "Preparer":
        """One that takes no draft from the cache, as a picture with a close look needs."""
        return replace(self, draft_digest=None)

    def prepare_each(self, picture: Picture, regions: Regions) -> list[Part | Failure]:
        origin, content, key = picture.origin, picture.content, self._known_key(picture)
        if all(found := self._cached_regions(key, origin, regions)):
            return list(filter(None, found))
        try:
            if callable(content):
                return self._frame(origin, decode_parts(content(), self.recipe, regions), regions, key)
            if self.cache and isinstance(content, str):
                return self._file(origin, content, regions, self.cache.photos)
            return list(
                map(self._examined, parts_of(origin, decode_parts(content, self.recipe, regions), regions))
            )
        except ImageError as error:
            is_video = isinstance(content, str) and holds_video(content)
            return [(MisnamedVideo if is_video else Failure)(origin, str(error))]

    def prepare_frame_part(self, part: Part) -> Part:
        """For one region of a frame that is decoded already. The cache knows it by its pixels."""
        if closer := part.closer:
            part.closer = None
            return with_closer(*map(self.exact.prepare_frame_part, (part, closer)))
        if part.pixels is None:
            return part
        part.key = frame_key(digest_of(part.pixels.tobytes())) if self.cache else None
        return self.cached(part.key, part.origin, part.region, part.info) or self._examined(part)

    def info_of(self, picture: Picture) -> PictureInfo:
        """The picture's size, turn and time, from the cache if that has them. Raises `ImageError`."""
        (found,) = self._cached_regions(self._known_key(picture), picture.origin, [None])
        return found.info if found and found.info else picture_info(picture)

    def cached(
        self, key: str | None, origin: Origin, region: Region | None, info: PictureInfo | None = None
    ) -> Part | None:
        """The part with its exact vector if the cache has that, and else with a draft that is sure."""
        if not (self.cache and key):
            return None
        exact, draft = self.cache.find(key, self.hides_banners, self.with_windows), None
        if self.draft_digest and not exact:
            draft = self.cache.find(draft_key(key, self.draft_digest), self.hides_banners, self.with_windows)
        if not (entry := exact or draft):
            return None
        part = part_of(*entry, origin, region, info)
        part.key, part.is_draft = key, not exact
        return None if part.is_draft and self.is_sure and not self.is_sure(part) else part

    def keep(self, part: Part) -> None:
        """Puts its vector in the cache, if it got one."""
        if self.cache and part.key and part.vector.size:
            digest = part.is_draft and self.draft_digest
            self.cache.save(draft_key(part.key, digest) if digest else part.key, part)

    def _known_key(self, picture: Picture) -> str | None:
        """The whole picture's key in the cache, if that can be had without reading its file."""
        content = picture.content
        if self.cache and isinstance(content, str):
            indexed = self.cache.photos.find(content)
            return indexed.digest if indexed else None
        if self.cache and isinstance(content, Still) and (identity := settled_identity(content.path)):
            return f"{_STILL_PREFIX}{identity} {content.time}"
        return None

    def _cached_regions(self, key: str | None, origin: Origin, regions: Regions) -> Sequence[Part | None]:
        if not (self.cache and key):
            return [None] * len(regions)
        if not key.startswith(_STILL_PREFIX):
            return [self.cached(photo_key(key, region), origin, region) for region in regions]
        frames = ((self.cache.find_frame_key(photo_key(key, region)), region) for region in regions)
        return [frame and self.cached(frame[0], origin, region, frame[1]) for frame, region in frames]

    def _frame(
        self, origin: Origin, frame: Decoded, regions: Regions, key: str | None
    ) -> list[Part | Failure]:
        parts = parts_of(origin, frame, regions)
        parts = [self.prepare_frame_part(part) if isinstance(part, Part) else part for part in parts]
        for part in parts:
            if self.cache and key and isinstance(part, Part) and part.key:
                self.cache.save_frame_key(photo_key(key, part.region), part.key, frame.info.size)
        return parts

    def _file(self, origin: Origin, path: str, regions: Regions, index: FileIndex) -> list[Part | Failure]:
        version = FileVersion.of(path, _LARGEST_PHOTO_BYTES, keep_content=True)
        found = self._cached_regions(version.digest if version else None, origin, regions)
        new: list[Part | Failure] = []
        if missing := [region for region, hit in zip(regions, found, strict=True) if not hit]:
            decoded = decode_parts((version and version.content) or path, self.recipe, missing)
            is_unchanged = version and (version.content or version == FileVersion.of(path))
            new = parts_of(origin, decoded, missing, version.digest if version and is_unchanged else None)
        if version:
            index.add(version)
        return [hit or self._examined(new.pop(0)) for hit in found]

    def _examined(self, part: _Item) -> _Item:
        """Notes whether the part is blank or has banners, and hides the banners if the run wants that."""
        if isinstance(part, Part) and (pixels := part.pixels) is not None:
            part.is_blank = is_blank(pixels)
            if (clean := without_banners(pixels)) is not pixels:
                part.banners, part.pixels = (
                    (Banners.HIDDEN, clean) if self.hides_banners else (Banners.SHOWN, pixels)
                )
        return part


def with_closer(part: _Item, closer: Part | Failure | None = None) -> _Item:
    """A close look that has failed leaves the whole picture to decide."""
    if isinstance(part, Part) and isinstance(closer, Part):
        part.closer = closer
    return part


def parts_of(
    origin: Origin, decoded: Decoded, regions: Regions, digest: str | None = None
) -> list[Part | Failure]:
    """`digest` is that of the file, if the vectors are to be cached under it."""
    parts: list[Part | Failure] = []
    for region, pixels in zip(regions, decoded.parts, strict=True):
        part = Part.of(origin, region, decoded.info, digest and photo_key(digest, region))
        if isinstance(pixels, ImageError):
            parts.append(part.failed(str(pixels)))
        else:
            part.pixels = pixels
            parts.append(part)
    return parts


def picture_info(picture: Picture) -> PictureInfo:
    """Raises `ImageError`."""
    return info_of(picture.content() if callable(picture.content) else picture.content)
