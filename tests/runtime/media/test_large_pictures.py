"""Large pictures are narrowed before they are resized. With the limits lowered, small ones count as large."""

import numpy as np
import pillow_heif
import pytest
from PIL import Image

from picture_files import CAT, interlaced_png, orientation_tag, png, pnm, saved, tiff
from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.errors import ImageError
from zsl_runtime.media.decode import decode
from zsl_runtime.media.readers import raster, samples
from zsl_runtime.media.region import Region

PHOTO = Image.fromarray(CAT).resize((301, 203))
PIXELS = np.asarray(PHOTO)
CUT_OUT = Image.merge("RGBA", [*PHOTO.split(), Image.linear_gradient("L").resize(PHOTO.size)])
DEEP = PIXELS * np.uint16(16)
QUICK = {"quality": 90, "speed": 10, "enc_params": {"preset": "ultrafast"}}


def heic_grid():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(pillow_heif.options, "GRID_TILE_SIZE", 128, raising=False)
        return saved(PHOTO, "HEIF", exif=orientation_tag(6), **QUICK)


FILES = {
    **{f"png {mode}": lambda mode=mode: saved(PHOTO.convert(mode), "PNG") for mode in ("RGB", "L", "P", "1")},
    **{
        f"tiff {mode}": lambda mode=mode: saved(PHOTO.convert(mode), "TIFF")
        for mode in ("RGB", "CMYK", "P", "1")
    },
    **{
        f"{kind} with alpha": lambda kind=kind: saved(CUT_OUT, kind, **QUICK)
        for kind in ("PNG", "WEBP", "AVIF", "HEIF")
    },
    **{kind: lambda kind=kind: saved(PHOTO, kind) for kind in ("BMP", "PPM", "GIF", "WEBP", "JPEG2000")},
    "png with a key": lambda: saved(PHOTO.quantize(4), "PNG", transparency=1),
    "deep png": lambda: png(DEEP),
    "interlaced png": lambda: interlaced_png(PIXELS),
    "tiff with alpha": lambda: saved(CUT_OUT, "TIFF", compression="tiff_lzw"),
    "jpeg in tiff": lambda: tiff(PIXELS, compression="jpeg", tile=(64, 64)),
    "deep tiff": lambda: tiff(DEEP, compression="zlib", tile=(64, 64)),
    "deep ppm": lambda: pnm(DEEP),
    "lossless webp": lambda: saved(PHOTO, "WEBP", lossless=True, method=0),
    "heic grid": heic_grid,
}


def lower_the_limits(monkeypatch):
    monkeypatch.setattr(raster, "LARGE_PIXELS", 20_000)
    monkeypatch.setattr(samples, "_PIXELS_AT_ONCE", 9000)


def assert_reads_as_when_small(content, monkeypatch):
    ways = [
        (ImageRecipe(12, 8, "bilinear"), None),
        (ImageRecipe(8, 8, "bicubic", 9), Region.parse("0.1,0.2,0.8,0.7")),
        (ImageRecipe(40, 30, "bilinear"), Region.parse("101,53,40,30")),
    ]
    whole = [decode(content, *way).astype(int) for way in ways]
    lower_the_limits(monkeypatch)
    for way, expected in zip(ways, whole, strict=True):
        assert np.abs(decode(content, *way) - expected).mean() < 4


@pytest.mark.parametrize("kind", FILES)
def test_every_kind_reads_as_when_small(kind, monkeypatch):
    assert_reads_as_when_small(FILES[kind](), monkeypatch)


@pytest.mark.parametrize("orientation", range(2, 9))
@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_orientations(kind, orientation, monkeypatch):
    assert_reads_as_when_small(saved(PHOTO, kind, exif=orientation_tag(orientation)), monkeypatch)


@pytest.mark.parametrize("kind", FILES)
def test_a_cut_off_file_is_an_error_even_outside_the_region(kind, monkeypatch):
    content = FILES[kind]()
    lower_the_limits(monkeypatch)
    with pytest.raises(ImageError):
        decode(content[: len(content) * 4 // 5], ImageRecipe(8, 8, "bilinear"), Region.parse("0,0,20,20"))
