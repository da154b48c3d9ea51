import io
import struct
from datetime import datetime
from functools import partial
from pathlib import Path

import av
import imagecodecs
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from PIL.ExifTags import IFD, Base

from picture_files import CAT, png, png_chunk, saved, tiff
from zsl_edge import Classifier
from zsl_runtime.encoders import preparation
from zsl_runtime.media.capture_time import creation_time, iso_time, time_after
from zsl_runtime.media.decode import info_of
from zsl_runtime.media.video import files

WRITTEN, TAKEN = "2024:05:06 07:08:09", "2024-05-06T07:08:09"


def exif(date=WRITTEN, **tags):
    block = Image.Exif()
    block[Base.DateTime] = "2030:01:01 00:00:00"
    block[IFD.Exif] = {Base[name]: value for name, value in {"DateTimeOriginal": date, **tags}.items()}
    return block.tobytes()


def box(kind, body):
    return struct.pack(">I4s", 8 + len(body), kind) + body


BY_PILLOW = "JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF"
BARE = exif().removeprefix(b"Exif\0\0")
FILES = {
    **{kind: partial(saved, CAT, kind, exif=exif()) for kind in BY_PILLOW},
    "deep PNG": lambda: png(CAT * np.uint16(257), png_chunk(b"eXIf", BARE)),
    "deep TIFF": lambda: tiff(CAT * np.uint16(257), extratags=[(Base.DateTimeOriginal, "s", 0, WRITTEN)]),
    "JPEG XL": lambda: imagecodecs.jpegxl_encode(CAT, usecontainer=True) + box(b"Exif", bytes(4) + BARE),
    "JPEG XL from a JPEG": lambda: imagecodecs.jpegxl_encode_jpeg(saved(CAT, "JPEG", exif=exif())),
    "JPEG 2000": lambda: saved(CAT, "JPEG2000") + box(b"uuid", b"JpgTiffExif->JP2" + BARE),
}  # fmt: skip


@pytest.mark.parametrize("kind", FILES)
def test_each_format_gives_its_date(kind):
    assert info_of(FILES[kind]()).taken == TAKEN


@pytest.mark.filterwarnings("ignore:Truncated File Read")
@pytest.mark.parametrize(
    ("block", "taken"),
    [
        (exif(SubsecTimeOriginal="05", OffsetTimeOriginal="-03:30"), f"{TAKEN}.050-03:30"),
        (exif(SubsecTimeOriginal="  ", OffsetTimeOriginal="   :  "), TAKEN),
        (exif(OffsetTimeOriginal="+99:00"), TAKEN),
        (exif("2024-05-06T07:08:09Z\0\0"), f"{TAKEN}+00:00"),
        (exif("    :  :     :  :  ", DateTimeDigitized=WRITTEN), TAKEN),
        *(
            (exif(date), None)
            for date in ("0000:00:00 00:00:00", "2023:02:29 10:00:00", "2024:05:06 25:00:00", "")
        ),
        (exif("", MakerNote=b"\1\xf1".ljust(22, b"\0") + struct.pack("<6H", 9, 8, 7, 5, 6, 2024)), TAKEN),
        (exif("", MakerNote=b"\1\xf1".ljust(22, b"\0") + struct.pack(">6H", 9, 8, 7, 5, 6, 2024)), TAKEN),
        (exif("", MakerNote=b"RECONYXUF".ljust(59, b"\0") + struct.pack("<5BH", 9, 8, 7, 6, 5, 2024)), TAKEN),
        (exif("", MakerNote=b"RECONYXH2".ljust(62, b"\0") + struct.pack("<6H", 9, 8, 7, 6, 5, 2024)), TAKEN),
        (exif("", MakerNote=b"\1\xf1 cut off"), None),
        (exif()[:40], None),
        (b"", None),
    ],
)
def test_dates_as_cameras_write_them(block, taken):
    assert info_of(saved(CAT, "JPEG", exif=block)).taken == taken


@given(
    st.from_regex(r"\d{4}:[01]\d:[0-3]\d [0-2]\d:\d\d:\d\d", fullmatch=True),
    st.text(max_size=12),
    st.text(max_size=6),
)
def test_any_date_is_null_or_iso_8601(written, fraction, offset):
    if taken := iso_time(written, fraction, offset):
        assert datetime.fromisoformat(taken).year == int(written[:4]) and len(taken) <= 32


@pytest.mark.parametrize(
    ("tags", "later"),
    [
        ({"creation_time": "2024-05-06T23:59:59.000000Z"}, "2024-05-07T00:00:00.500"),
        (
            {"creation_time": f"{TAKEN}Z", "com.apple.quicktime.creationdate": "2020-01-01T10:00:00+0200"},
            "2020-01-01T10:00:01.500+02:00",
        ),
        ({"creation_time": "2024-05-06 07:08:09"}, "2024-05-06T07:08:10.500"),
        ({"creation_time": "1970-01-01T00:00:00.000000Z", "date": "2024"}, None),
        ({"creation_time": "9999-12-31T23:59:59Z"}, None),
    ],
)
def test_a_frame_is_dated_from_its_videos_tags(tags, later):
    assert time_after(creation_time(tags), 1.5) == later


def write_dated_clip(path, created):
    with av.open(path, "w") as file:
        file.metadata["creation_time"] = created
        track = file.add_stream("mpeg4", rate=2, width=16, height=16)
        frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(CAT[:16, :16]))
        for frame.pts in range(3):
            file.mux(track.encode(frame))
        file.mux(track.encode())


def test_cached_rows_keep_their_dates_without_decoding(tiny, monkeypatch):
    Path("a.jpg").write_bytes(FILES["JPEG"]())
    write_dated_clip("a.mp4", f"{TAKEN}Z")
    write_dated_clip("b.mkv", "2001-02-03T04:05:06Z")  # the same frames
    classifier = Classifier(["cat", "dog"], bundle=tiny.folder)
    sources = ["a.jpg", "a.mp4", "b.mkv"]
    first = list(classifier.classify(sources, fps=0))
    assert [row.taken for row in first[:5]] == [
        TAKEN,
        TAKEN,
        f"{TAKEN}.500",
        "2024-05-06T07:08:10",
        "2001-02-03T04:05:06+00:00",
    ]
    assert next(classifier.classify(Image.open(io.BytesIO(FILES["JPEG"]())))).taken == TAKEN
    monkeypatch.delattr(files, "read_video")
    monkeypatch.delattr(preparation, "decode_parts")
    assert list(classifier.classify(sources, fps=0)) == first
    assert next(classifier.classify("a.mp4", fps=0, events=True)).taken == TAKEN
