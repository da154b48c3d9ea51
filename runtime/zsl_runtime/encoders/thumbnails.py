"""A small grey copy of a photo, which is enough to tell what moved in it. The cache keeps it."""

import hashlib
import struct
from collections.abc import Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import JpegImagePlugin
from PIL.ExifTags import IFD, Base

from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.arrays import Pixels
from zsl_runtime.core.errors import ImageError
from zsl_runtime.encoders.image_cache import ImageCache, photo_key
from zsl_runtime.media.decode import decode_parts
from zsl_runtime.media.motion import HEIGHT, WIDTH, Scene, small_grey
from zsl_runtime.media.readers.raster import Size
from zsl_runtime.media.region import Region

_HEADER = struct.Struct("<II32s8s")  # the whole photo's size, time and camera, before the grey pixels


class Thumbnail(NamedTuple):
    """Of one region of a photo."""

    size: Size
    taken: str | None
    camera: bytes
    grey: Pixels
    scene: Scene


def thumbnails_of(
    path: str, regions: Sequence[Region | None], cache: ImageCache | None
) -> list[Thumbnail | None]:
    """None for a region that cannot be read. The look that follows will name the cause."""
    version = cache.photos.version_of(path) if cache else None
    keys = [f"{photo_key(version.digest, region)} thumbnail 1" for region in regions] if version else []
    entries = list(map(cache.get_bytes, keys)) if cache else []
    if not (entries and all(entries)):
        entries = _decoded(path, regions)
        if cache and version and version == cache.photos.version_of(path):
            for key, entry in zip(keys, entries, strict=True):
                cache.put_bytes(key, entry or b"")
    return [_unpacked(entry) if entry else None for entry in entries]


def _decoded(path: str, regions: Sequence[Region | None]) -> list[bytes | None]:
    try:
        info, parts = decode_parts(path, ImageRecipe(WIDTH, HEIGHT, "bilinear"), regions)
    except ImageError:
        return [None] * len(regions)
    header = _HEADER.pack(*info.size, (info.taken or "").encode(), _camera_of(path))
    return [None if isinstance(one, ImageError) else header + small_grey(one).tobytes() for one in parts]


def _unpacked(entry: bytes) -> Thumbnail:
    width, height, taken, camera = _HEADER.unpack_from(entry)
    grey = np.frombuffer(entry, np.uint8, offset=_HEADER.size).reshape(HEIGHT, WIDTH)
    return Thumbnail((width, height), taken.rstrip(b"\0").decode() or None, camera, grey, Scene(grey))


def _camera_of(path: str) -> bytes:
    """A digest of the make, model and serial number in a JPEG's EXIF."""
    names = [None] * 3
    with suppress(Exception), JpegImagePlugin.JpegImageFile(path) as photo:  # metadata may be broken
        exif = photo.getexif()
        names = [exif.get(Base.Make), exif.get(Base.Model), exif.get_ifd(IFD.Exif).get(Base.BodySerialNumber)]
    return hashlib.sha256(ascii(names).encode()).digest()
