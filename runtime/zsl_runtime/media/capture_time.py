"""When a photo or frame was taken, in ISO 8601. A missing or impossible date is None."""

import re
import struct
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from typing import BinaryIO

from PIL import Image
from PIL.ExifTags import IFD, Base

# A date, its fraction of a second and its offset. `DateTime` is not among them: editors overwrite it.
_EXIF_TAGS = (
    (Base.DateTimeOriginal, Base.SubsecTimeOriginal, Base.OffsetTimeOriginal),
    (Base.DateTimeDigitized, Base.SubsecTimeDigitized, Base.OffsetTimeDigitized),
)
# Apple's has the local offset, and survives an export that renews the next.
_VIDEO_TAGS = ("com.apple.quicktime.creationdate", "creation_time", "date")
_MOMENT = re.compile(r"(\d{4})[:/.-](\d\d)[:/.-](\d\d)[ T](\d\d:\d\d:\d\d)(?:\.(\d+))? ?(.*)", re.ASCII)
_OFFSET = re.compile(r"([+-](?:0\d|1[0-4])):?([0-5]\d)", re.ASCII)
# By how the maker note of a Reconyx camera starts: where its clock is, its layout, and its fields' order.
_RECONYX_CLOCKS = {
    b"\x01\xf1": (22, "6H", "second minute hour month day year"),  # HyperFire
    b"RECONYXUF": (59, "5BH", "second minute hour day month year"),  # UltraFire
    b"RECONYXH2": (62, "6H", "second minute hour day month year"),  # HyperFire 2
}
_FIRST_YEAR = 1826  # of photography
_ZERO_CLOCKS = ("1904-01-01T00:00:00", "1970-01-01T00:00:00")  # what a field that was left empty reads as


def exif_time(read_exif: Callable[[], Image.Exif]) -> str | None:
    with suppress(Exception):  # a photo whose metadata is broken is still a photo
        exif = read_exif()
        for tags in (exif.get_ifd(IFD.Exif), exif):  # TIFF/EP has them in the first directory
            for names in _EXIF_TAGS:
                if taken := iso_time(*(_text(tags.get(name)) for name in names)):
                    return taken
        return _reconyx_time(exif.get_ifd(IFD.Exif).get(Base.MakerNote, b""))
    return None


def exif_of(taken: str) -> Image.Exif:
    """The tags from which `exif_time` reads this time again."""
    exif, match = Image.Exif(), _MOMENT.fullmatch(taken)
    assert match
    values = "{}:{}:{} {}".format(*match.groups()), match[5], match[6]
    exif[IFD.Exif] = {name: value for name, value in zip(_EXIF_TAGS[0], values, strict=True) if value}
    return exif


def tiff_time(file: BinaryIO) -> str | None:
    """The capture time in a TIFF file, or in a bare block of EXIF data, which has the same layout."""

    def read() -> Image.Exif:
        file.seek(0)
        (exif := Image.Exif()).load_from_fp(file)
        return exif

    return exif_time(read)


def creation_time(metadata: Mapping[str, str], is_utc: bool = False) -> str | None:
    """When a video was recorded, from its tags as FFmpeg names them.

    FFmpeg calls any container's clock UTC. Unless it `is_utc`, it may as well be the camera's local time.
    """
    tags = {name.lower(): value for name, value in metadata.items()}
    if not is_utc:
        tags["creation_time"] = tags.get("creation_time", "").removesuffix("Z")
    return next(filter(None, (iso_time(tags.get(name, "")) for name in _VIDEO_TAGS)), None)


def time_after(created: str | None, seconds: float) -> str | None:
    if created:
        with suppress(OverflowError):
            moment = datetime.fromisoformat(created) + timedelta(seconds=seconds, microseconds=500)
            return moment.isoformat(timespec="milliseconds" if moment.microsecond >= 1000 else "seconds")
    return None


def iso_time(written: str, fraction: str = "", offset: str = "") -> str | None:
    """A `fraction` or `offset` that makes no sense is left out."""
    if not (match := _MOMENT.fullmatch(written)):
        return None
    text = "{}-{}-{}T{}".format(*match.groups())
    try:
        if datetime.fromisoformat(text).year < _FIRST_YEAR or text in _ZERO_CLOCKS:
            return None
    except ValueError:
        return None
    if digits := re.fullmatch(r"([0-9]{1,6})[0-9]*", match[5] or fraction):
        text += "." + digits[1].ljust(3 if len(digits[1]) <= 3 else 6, "0")  # as Python 3.10 can read it
    zone = _OFFSET.fullmatch((match[6] or offset).replace("Z", "+00:00"))
    return f"{text}{zone[1]}:{zone[2]}" if zone else text


def _reconyx_time(note: bytes) -> str | None:
    for start, (offset, layout, names) in _RECONYX_CLOCKS.items():
        if note.startswith(start):
            for byte_order in "<>":  # some write the clock alone big-endian
                clock = dict(
                    zip(names.split(), struct.unpack_from(byte_order + layout, note, offset), strict=True)
                )
                written = "{year:04}-{month:02}-{day:02}T{hour:02}:{minute:02}:{second:02}".format(**clock)
                if taken := iso_time(written):
                    return taken
    return None


def _text(value: object) -> str:
    text = value.decode("latin-1") if isinstance(value, bytes) else value
    return text.partition("\0")[0].strip() if isinstance(text, str) else ""
