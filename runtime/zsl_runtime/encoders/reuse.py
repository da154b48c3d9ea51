"""Compares a video's or camera's frames with earlier ones, so that an unchanged one is not encoded again."""

from dataclasses import replace

from zsl_runtime.bundle.manifest import ImageRecipe
from zsl_runtime.core.errors import ImageError
from zsl_runtime.encoders.part import Part
from zsl_runtime.encoders.preparation import parts_of
from zsl_runtime.media.items import Failure, Picture
from zsl_runtime.media.readers.raster import Size
from zsl_runtime.media.video.changes import ChangeDetector


def frame_parts(frame: Picture, recipe: ImageRecipe) -> list[Part | Failure]:
    """One for each region, or a single failure if the frame cannot be read."""
    from zsl_runtime.media.video.pictures import decode_frame  # PyAV is slow to import

    regions = frame.regions or (None,)
    try:
        return parts_of(frame.origin, decode_frame(frame.content, recipe, regions), regions)
    except ImageError as error:
        return [Failure(frame.origin, str(error))]


class Reuse:
    """For one video or camera. Its parts pass `compared` before the encoder and `completed` after.

    Both must get them in order, but each may have a thread of its own.
    """

    def __init__(self) -> None:
        self._detectors: dict[str | None, tuple[Size, ChangeDetector]] = {}  # both by the region's name
        self._results: dict[str | None, Part | Failure] = {}

    def compared(self, part: Part | Failure) -> Part | Failure:
        """One that has not changed gives up its pixels, and is marked."""
        name, time = part.origin.region, part.origin.time
        if isinstance(part, Failure) or part.pixels is None or part.info is None or time is None:
            self.forget(name)
            return part
        size, detector = self._detectors.get(name, (None, None))
        if not detector or size != part.info.size:
            _, detector = self._detectors[name] = part.info.size, ChangeDetector()
        if not detector.has_changed(part.pixels, time):
            part.pixels, part.is_reused = None, True
        return part

    def forget(self, region: str | None) -> None:
        """Its next part counts as changed. This is for the thread that compares."""
        self._detectors.pop(region, None)

    def completed(self, part: Part | Failure) -> Part | Failure:
        """It keeps the earlier frame's key, so that the cache never takes its vector for this frame's."""
        if not (isinstance(part, Part) and part.is_reused):
            self._results[part.origin.region] = part
            return part
        if isinstance(earlier := self._results[part.origin.region], Failure):
            return part.failed(earlier.cause)
        return replace(earlier, origin=part.origin, frame=part.frame, is_reused=True)


class FirstSizes:
    """Fails a region that is given in pixels once the frames of its video or camera change their size."""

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
