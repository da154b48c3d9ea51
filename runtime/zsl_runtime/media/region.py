"""The part of a picture that is classified."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from zsl_runtime.core.errors import ImageError, ZslError


@dataclass(frozen=True)
class Region:
    """From the top left of the upright picture: pixels, or fractions of it if no value is above 1."""

    x: float
    y: float
    width: float
    height: float

    @classmethod
    def parse(cls, given: str | Sequence[float]) -> "Region":
        try:
            x, y, width, height = values = list(
                map(float, given.split(",") if isinstance(given, str) else given)
            )
        except (TypeError, ValueError):
            raise ZslError(
                f"--region takes four numbers, x,y,w,h, as in 100,50,640,480; not {given}."
            ) from None
        if not (all(map(math.isfinite, values)) and min(x, y) >= 0 and min(width, height) > 0):
            raise ZslError(
                f"--region needs x and y of 0 or more, and a width and height above 0; not {given}."
            )
        region = cls(x, y, width, height)
        if not region._in_fractions and not all(value.is_integer() for value in values):
            raise ZslError(f"--region takes whole pixels, or fractions from 0 to 1; {given} mixes them.")
        if region._in_fractions and round(max(x + width, y + height), 9) > 1:
            raise ZslError(f"--region {given} reaches outside the picture: it is x,y,w,h, not two corners.")
        return region

    @property
    def _in_fractions(self) -> bool:
        return max(self.x, self.y, self.width, self.height) <= 1

    def box(self, width: int, height: int) -> tuple[int, int, int, int]:
        """Its corners in a picture. Raises `ImageError` rather than give another part than was asked for."""
        across, down = (width, height) if self._in_fractions else (1, 1)
        left, right = _span(self.x, self.width, across)
        top, bottom = _span(self.y, self.height, down)
        if right > width or bottom > height:
            raise ImageError(f"the region reaches outside the picture's {width} x {height} pixels")
        return left, top, right, bottom


def _span(start: float, length: float, scale: int) -> tuple[int, int]:
    """At least one pixel."""
    end = max(1, round((start + length) * scale))
    return min(round(start * scale), end - 1), end
