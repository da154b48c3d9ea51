"""What Pillow loads whole: an image in memory, and any file that needs nothing else."""

import numpy as np
from PIL import Image

from zsl_runtime.media.capture_time import exif_time
from zsl_runtime.media.colour import colour_space
from zsl_runtime.media.hdr import Cicp
from zsl_runtime.media.orientation import exif_turn
from zsl_runtime.media.readers.raster import Crop, Raster, check_size, crop_image, cropped, strip_rows
from zsl_runtime.media.readers.samples import Samples


def from_pillow(image: Image.Image) -> Raster:
    size = image.size
    check_size(size)  # a PNG is loaded to find its EXIF data

    def read(crop: Crop) -> Image.Image:
        image.load()
        return (
            _deep_grey(image).read(crop)
            if image.mode.startswith(("I", "F"))
            else crop_image(image, size, crop)
        )

    nclx = image.info.get("nclx_profile")  # from pillow-heif
    codes = nclx and Cicp(nclx["color_primaries"], nclx["transfer_characteristics"])
    colours = colour_space(image.info.get("icc_profile"), codes)
    turn = None if image.format == "TIFF" else exif_turn(image)  # loading turns a TIFF
    return Raster(size, read, turn, colours, exif_time(image.getexif))


def _deep_grey(image: Image.Image) -> Samples:
    return Samples(
        image.size,
        lambda: (
            np.asarray(cropped(image, (0, top, image.width, bottom)))[..., None]
            for top, bottom in strip_rows(image.size)
        ),
        "L",
        1 if image.mode == "F" else 65535,
        transparent=image.info.get("transparency"),
    )
