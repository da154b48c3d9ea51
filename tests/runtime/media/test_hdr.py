"""PQ and HLG pictures, made from an ordinary one by the formulas of BT.2087 and BT.2100."""

import io
import struct

import av
import imagecodecs
import numpy as np
import pillow_heif
import pytest
from PIL import Image

from picture_files import CAT, png, png_chunk, saved
from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.media.decode import decode, upright_copy
from zsl_runtime.media.video.pictures import picture_of

FULL_SIZE = ImageRecipe(96, 64, "bilinear")
BT2020, PQ, HLG = 9, 16, 18
TO_BT2020 = np.array([[0.6274, 0.3293, 0.0433], [0.0691, 0.9195, 0.0114], [0.0164, 0.0880, 0.8956]])
PICTURE = CAT.copy()
PICTURE[:32, :32] = 200, 30, 30


def signal(transfer, depth=8, nits_of_white=203):
    nits = (PICTURE / 255) ** 2.4 @ TO_BT2020.T * nits_of_white
    if transfer == PQ:
        light = (nits / 10_000) ** 0.1593017578125
        levels = ((0.8359375 + 18.8515625 * light) / (1 + 18.6875 * light)) ** 78.84375
    else:
        scene = nits / 1000 * (nits / 1000 @ [[0.2627], [0.6780], [0.0593]]) ** (-0.2 / 1.2)
        highlights = 0.17883277 * np.log((12 * scene - 0.28466892).clip(1e-9)) + 0.55991073
        levels = np.where(scene <= 1 / 12, np.sqrt(3 * scene), highlights)
    return np.rint(levels * (2**depth - 1)).astype(np.uint8 if depth == 8 else np.uint16)


def heic(transfer):
    file = io.BytesIO()
    codes = {"color_primaries": BT2020, "transfer_characteristics": transfer, "matrix_coefficients": 9}
    pillow_heif.encode(
        "RGB;16", (96, 64), signal(transfer, 16).tobytes(), file, quality=90, chroma=444, **codes
    )
    return file.getvalue()


def avif(transfer):
    content = saved(signal(transfer), "AVIF", quality=95, subsampling="4:4:4", speed=10)
    return content.replace(b"nclx\0\1\0\x0d", b"nclx" + struct.pack(">HH", BT2020, transfer))


def png_with_cicp(transfer, depth=16):
    return png(signal(transfer, depth), png_chunk(b"cICP", bytes([BT2020, transfer, 0, 1])))


def jpeg_with_cicp_in_its_profile(transfer):
    profile = bytes(128) + b"cicp" + bytes([0, 0, 0, 0, BT2020, transfer, 0, 1])
    return saved(signal(transfer), "JPEG", quality=98, subsampling="4:4:4", icc_profile=profile)


def jpeg_xl(transfer):
    """The encoder writes only sRGB, so its header is replaced. Pixels start at the next whole byte."""
    content = imagecodecs.jpegxl_encode(signal(transfer), lossless=True, effort=1, usecontainer=False)
    size = [(1, 1), (7, 5), (4, 3)]
    eight_bits = [(0, 1), (0, 1), (0, 1), (0, 2), (1, 1), (0, 2), (0, 1)]
    enum = {BT2020: [(2, 2), (7, 4)], PQ: [(2, 2), (14, 4)], HLG: [(3, 2), (0, 6)]}
    colours = [(0, 1), (0, 1), (0, 2), (1, 2), *enum[BT2020], (0, 1), *enum[transfer], (1, 2)]

    def header(*colours):
        bits = "".join(
            f"{value:0{count}b}"[::-1] for value, count in [*size, *eight_bits, *colours, (0, 2), (1, 1)]
        )
        return b"\xff\x0a" + int(bits[::-1], 2).to_bytes(-(-len(bits) // 8), "little")

    srgb = header((1, 1))
    assert content.startswith(srgb)
    return header(*colours) + content[len(srgb) :]


def assert_is_the_picture(pixels):
    assert np.abs(pixels - PICTURE.astype(int)).mean() < 3
    np.testing.assert_allclose(pixels[16, 16].astype(int), PICTURE[16, 16], atol=10)


@pytest.mark.parametrize("transfer", [PQ, HLG])
@pytest.mark.parametrize(
    "write",
    [
        heic,
        avif,
        png_with_cicp,
        lambda transfer: png_with_cicp(transfer, 8),
        jpeg_with_cicp_in_its_profile,
        jpeg_xl,
    ],
)
def test_a_photo_is_tone_mapped(write, transfer):
    assert_is_the_picture(decode(write(transfer), FULL_SIZE))


@pytest.mark.parametrize("write", [heic, avif, png_with_cicp])
def test_a_pil_image_is_tone_mapped_once(write):
    assert_is_the_picture(decode(upright_copy(Image.open(io.BytesIO(write(PQ)))), FULL_SIZE))


@pytest.mark.parametrize("transfer", [PQ, HLG])
def test_a_frame_is_tone_mapped_as_a_photo_is(transfer):
    frame = av.VideoFrame.from_ndarray(signal(transfer), "rgb24")
    frame.color_primaries, frame.color_trc = BT2020, transfer
    np.testing.assert_array_equal(picture_of(frame, 1), decode(png_with_cicp(transfer, 8), FULL_SIZE))


def test_highlights_keep_their_hue():
    content = png(signal(PQ, 16, nits_of_white=2000), png_chunk(b"cICP", bytes([BT2020, PQ, 0, 1])))
    red, green, blue = decode(content, FULL_SIZE)[16, 16]
    assert red > 240 and max(green, blue) < 70
