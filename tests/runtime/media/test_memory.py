"""The limit on one picture's memory, the budget that threads share, and the libraries that get loaded."""

import gc
import io
import struct
import subprocess
import sys
import threading
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import imagecodecs
import numpy as np
import pytest
import tifffile
from PIL import Image, ImageFile
from PIL.PngImagePlugin import PngInfo

from picture_files import CAT, orientation_tag, png, png_chunk, pnm, saved, tiff
from zsl_edge.serve.limits import DECODING_BYTES
from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.errors import ImageError
from zsl_runtime.media import decode as decoding
from zsl_runtime.media.decode import decode, info_of, upright_copy
from zsl_runtime.media.memory import MemoryBudget, TooManyPixelsError, decoding_memory
from zsl_runtime.media.readers.raster import open_raster

RECIPE = ImageRecipe(8, 8, "bilinear")
DEEP = CAT * np.uint16(257)
FILES = {
    **{
        kind: lambda kind=kind: saved(CAT, kind)
        for kind in ("JPEG", "PNG", "GIF", "BMP", "TIFF", "WEBP", "AVIF", "HEIF", "PPM", "JPEG2000")
    },
    "deep png": lambda: png(DEEP),
    "deep tiff": lambda: tiff(DEEP),
    "deep ppm": lambda: pnm(DEEP),
    "jxl": lambda: imagecodecs.jpegxl_encode(CAT.copy(), effort=1),
}


def png_that_claims(width, height, depth, colour_type):
    header = png_chunk(b"IHDR", struct.pack(">IIBBxxx", width, height, depth, colour_type))
    return b"\x89PNG\r\n\x1a\n" + header + png_chunk(b"IDAT", b"") + png_chunk(b"IEND", b"")


def box(kind, body):
    return struct.pack(">I4s", 8 + len(body), kind) + body


@pytest.mark.parametrize(
    "header", [(20_000, 12_500, 1, 0), (16_320, 12_240, 8, 2), (12_000, 9_000, 16, 6)], ids=str
)
def test_large_scans_are_within_the_limit(header):
    assert info_of(png_that_claims(*header)).size == header[:2]


@pytest.mark.parametrize("read", [info_of, lambda content: decode(content, RECIPE)])
def test_depth_and_bands_count_towards_the_limit(read):
    with pytest.raises(TooManyPixelsError, match="over the limit of 2,000 MB; save it smaller"):
        read(png_that_claims(16_320, 12_240, 16, 6))


def test_bands_that_are_not_shown_count_too():
    options = {"photometric": "rgb", "planarconfig": "contig"}
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        writer.write(np.zeros((1, 1, 200), np.uint16), metadata=None, **options)
    file.seek(0)
    tags = tifffile.TiffFile(file).pages.first.tags
    tags["ImageWidth"].overwrite(3000), tags["ImageLength"].overwrite(3000)
    with pytest.raises(TooManyPixelsError, match="2,000 MB"):
        info_of(file.getvalue())


def test_a_server_has_room_for_a_phones_heic():
    small = saved(CAT[:64, :64], "HEIF", chroma=420)
    raster = open_raster(io.BytesIO(small))
    assert (raster.memory - 2 * len(small)) / 64**2 * 8064 * 6048 < 0.9 * DECODING_BYTES


def test_a_heic_that_lists_millions_of_empty_extents_is_refused():
    places = box(b"iloc", struct.pack(">4xHH", 0, 100) + struct.pack(">HHH", 1, 0, 0xFFFF) * 100)
    meta = bytes(4) + box(b"pitm", struct.pack(">4xH", 1)) + box(b"iprp", box(b"ipco", b"")) + places
    with pytest.raises(ImageError, match="header is damaged"):
        decode(box(b"ftyp", b"heic\0\0\0\0mif1") + box(b"meta", meta), RECIPE)


@pytest.mark.parametrize("kind", FILES)
def test_a_lower_limit_holds_for_every_format(kind, monkeypatch):
    content = FILES[kind]()
    monkeypatch.setattr(decoding_memory, "limit", 2_000_000)
    assert decode(content, RECIPE).shape == (8, 8, 3)
    monkeypatch.setattr(decoding_memory, "limit", 2000)
    with pytest.raises(TooManyPixelsError):
        decode(content, RECIPE)
    with pytest.raises(TooManyPixelsError):
        upright_copy(Image.open(io.BytesIO(content)) if kind != "jxl" else Image.fromarray(CAT))


def test_a_progressive_jpeg_counts_for_more_than_a_baseline_one(monkeypatch):
    grey = Image.new("CMYK", (1000, 1000), (9, 9, 9, 9))
    monkeypatch.setattr(decoding_memory, "limit", 4_000_000)
    assert decode(saved(grey, "JPEG"), RECIPE).shape == (8, 8, 3)
    with pytest.raises(TooManyPixelsError):
        decode(saved(grey, "JPEG", progressive=True), RECIPE)


@pytest.mark.parametrize("kind", FILES)
def test_the_size_is_told_without_decoding(kind, monkeypatch):
    content, load = FILES[kind](), ImageFile.ImageFile.load

    def load_one_pixel(image):
        assert image.size == (1, 1)
        return load(image)

    monkeypatch.setattr(ImageFile.ImageFile, "load", load_one_pixel)
    for owner, name in [(imagecodecs, "png_decode"), (tifffile.TiffPage, "asarray")]:
        monkeypatch.setattr(owner, name, None)
    assert info_of(content).size == (96, 64)


def test_a_pngs_orientation_may_follow_its_pixels_or_be_text():
    plain, exif = saved(CAT, "PNG"), orientation_tag(6)
    assert info_of(plain[:-12] + png_chunk(b"eXIf", exif[6:]) + plain[-12:]).size == (64, 96)
    (text := PngInfo()).add_text("Raw profile type exif", f"\nexif\n{len(exif)}\n{exif.hex()}", zip=True)
    assert info_of(saved(CAT, "PNG", pnginfo=text)).size == (64, 96)


def test_a_cut_off_deep_png_leaves_no_memory_behind():
    content = png(np.random.default_rng(0).integers(0, 65535, (500, 500, 3), np.uint16))
    decode(content, RECIPE)
    tracemalloc.start()
    try:
        with pytest.raises(ImageError):
            decode(content[:-1000], RECIPE)
        gc.collect()
        assert tracemalloc.get_traced_memory()[0] < len(content) / 2
    finally:
        tracemalloc.stop()


def test_threads_together_stay_within_the_budget():
    budget, held, totals = MemoryBudget(100), [], []

    def work(needed):
        with budget.reserved(needed):
            held.append(needed)
            threading.Event().wait(0.001)
            totals.append(list(held))
            held.remove(needed)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(work, np.random.default_rng(0).integers(1, 130, 200).tolist()))
    assert len(totals) == 200 and all(sum(sizes) <= 100 or len(sizes) == 1 for sizes in totals)


def test_pictures_that_fit_run_together_and_a_failure_frees_its_share():
    budget = MemoryBudget(100)
    with pytest.raises(ImageError), ExitStack() as stack:
        for needed in (50, 30, 20):
            stack.enter_context(budget.reserved(needed))
        raise ImageError("damaged")
    with budget.reserved(500):
        pass


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
def test_decoding_waits_for_room(kind, monkeypatch):
    monkeypatch.setattr(decoding, "decoding_memory", budget := MemoryBudget(1000))
    with ThreadPoolExecutor(1) as pool:
        with budget.reserved(1000):
            pixels = pool.submit(decode, FILES[kind](), RECIPE)
            threading.Event().wait(0.1)
            assert not pixels.done()
        assert pixels.result().shape == (8, 8, 3)


def test_jpegs_need_no_media_library_but_pillow():
    """The second is large enough for the numba kernel, where there is one."""
    Path("small.jpg").write_bytes(FILES["JPEG"]())
    Image.fromarray(CAT).resize((400, 300)).save("large.jpg")
    Path("a.png").write_bytes(FILES["PNG"]())
    Path("a.avif").write_bytes(FILES["AVIF"]())
    script = """
import sys
sys.modules.update(dict.fromkeys("av imagecodecs numba pillow_heif rawpy tifffile".split()))
import zsl_edge.cli, zsl_runtime.encoders.preparation
from zsl_runtime.media.decode import ImageRecipe, decode
for name in sys.argv[1:]:
    print(decode(name, ImageRecipe(8, 8, "bilinear")).mean())
"""
    means = subprocess.check_output(
        [sys.executable, "-c", script, "small.jpg", "large.jpg", "a.png", "a.avif"]
    )
    assert list(map(float, means.split())) == pytest.approx([CAT.mean()] * 4, abs=2)
