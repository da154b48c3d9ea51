"""When a photo or frame was taken, in ISO 8601. A missing or impossible date is None."""

import re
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
_FIRST_YEAR = 1826  # of photography
_ZERO_CLOCKS = ("1904-01-01T00:00:00", "1970-01-01T00:00:00")  # what a field that was left empty reads as


def exif_time(read_exif: Callable[[], Image.Exif]) -> str | None:
    with suppress(Exception):  # a photo whose metadata is broken is still a photo
        exif = read_exif()
        for tags in (exif.get_ifd(IFD.Exif), exif):  # TIFF/EP has them in the first directory
            for names in _EXIF_TAGS:
                if taken := iso_time(*(_text(tags.get(name)) for name in names)):
                    return taken
    return None


def tiff_time(file: BinaryIO) -> str | None:
    """Of a TIFF file, or of a bare block of EXIF data, which has the same layout."""

    def read() -> Image.Exif:
        file.seek(0)
        (exif := Image.Exif()).load_from_fp(file)
        return exif

    return exif_time(read)


def creation_time(metadata: Mapping[str, str]) -> str | None:
    """Of a video, from its tags as FFmpeg names them."""
    tags = {name.lower(): value for name, value in metadata.items()}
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


def _text(value: object) -> str:
    text = value.decode("latin-1") if isinstance(value, bytes) else value
    return text.partition("\0")[0].strip() if isinstance(text, str) else ""
