"""A region in pixels belongs to the size of the first frame that it fitted."""

from zsl_runtime.encoders.part import Part
from zsl_runtime.media.items import Failure
from zsl_runtime.media.readers.raster import Size


class FirstSizes:
    """For one video or camera."""

    def __init__(self) -> None:
        self._sizes: dict[str | None, Size] = {}  # by the region's name

    def checked(self, part: Part | Failure) -> Part | Failure:
        if not (isinstance(part, Part) and part.info and part.region) or part.region.in_fractions:
            return part
        first, now = self._sizes.setdefault(part.region.name, part.info.size), part.info.size
        if first == now:
            return part
        return part.failed(
            f"the picture has changed from {first[0]} x {first[1]} to {now[0]} x {now[1]} pixels, "
            "so the region would cover another place. Give it as fractions: "
            + ",".join(f"{value:g}" for value in part.region.fractions(*first))
        )
