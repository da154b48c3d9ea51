"""The picture that a camera's frame holds."""

from PIL import Image

from zsl_runtime.core.origin import UnitBox
from zsl_runtime.media.decode import whole_picture
from zsl_runtime.media.items import LiveFrame
from zsl_runtime.media.readers.raster import cropped
from zsl_runtime.media.region import Region


def frame_picture(frame: LiveFrame, box: UnitBox | None = None) -> Image.Image:
    """That part of the frame, or all of it. Raises `ImageError`."""
    picture = whole_picture(frame) if isinstance(frame, bytes) else frame()
    return cropped(picture, Region(*box).box(*picture.size)) if box else picture
