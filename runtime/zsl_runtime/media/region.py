"""The part of a picture that is classified."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import cast

from zsl_runtime.core.errors import ImageError, ZslError
from zsl_runtime.core.origin import UnitBox
from zsl_runtime.media.orientation import Turn

GivenRegions = str | Sequence[float] | Sequence[str] | Mapping[str, str | Sequence[float]]

MAX_REGIONS, _LONGEST_NAME = 1000, 100
_DECIMALS = 6


@dataclass(frozen=True, slots=True)
class Region:
    """From the top left of the upright picture: pixels, or fractions of it if no value is above 1."""

    x: float
    y: float
    width: float
    height: float
    name: str | None = None

    @classmethod
    def parse(cls, given: str | Sequence[float], name: str | None = None) -> "Region":
        try:
            x, y, width, height = values = list(
                map(float, given.split(",") if isinstance(given, str) else given)
            )
        except (TypeError, ValueError):
            raise ZslError(
                f"`region` takes four numbers, x,y,w,h, as in 100,50,640,480 or door=0,0,.5,1; not {given}."
            ) from None
        if not (all(map(math.isfinite, values)) and min(x, y) >= 0 and min(width, height) > 0):
            raise ZslError(
                f"`region` needs x and y of 0 or more, and a width and height above 0; not {given}."
            )
        region = cls(x, y, width, height, name)
        if not region.in_fractions and not all(value.is_integer() for value in values):
            raise ZslError(f"`region` takes whole pixels, or fractions from 0 to 1; {given} mixes them.")
        if region.in_fractions and round(max(x + width, y + height), 9) > 1:
            raise ZslError(f"`region` {given} reaches outside the picture: it is x,y,w,h, not two corners.")
        return region

    @property
    def in_fractions(self) -> bool:
        return max(self.x, self.y, self.width, self.height) <= 1

    def box(self, width: int, height: int, turn: Turn = None) -> tuple[int, int, int, int]:
        """Its corners in a picture. Raises `ImageError` rather than give another part than was asked for."""
        across, down = (width, height) if self.in_fractions else (1, 1)
        left, right = _span(self.x, self.width, across)
        top, bottom = _span(self.y, self.height, down)
        if right > width or bottom > height:
            raise ImageError(f"the region reaches outside the picture's {width} x {height} pixels")
        return left, top, right, bottom

    def fractions(self, width: int, height: int, turn: Turn = None) -> UnitBox:
        """Its x, y, width and height as fractions of the picture, which is how rows give it."""
        across, down = (1, 1) if self.in_fractions else (width, height)
        return rounded(self.x / across, self.y / down, self.width / across, self.height / down)


def parse_regions(given: GivenRegions | None) -> tuple[Region, ...]:
    """One region, which needs no name; a mapping from names; or several, each as NAME=X,Y,W,H."""
    if given is None:
        return ()
    if isinstance(given, Mapping):
        regions = [Region.parse(box, _checked_name(name)) for name, box in given.items()]
    elif isinstance(given, str):
        regions = [_from_text(given)]
    elif isinstance(given, Sequence) and all(isinstance(item, str) and "," in item for item in given):
        regions = [_from_text(str(item)) for item in given]
    else:
        regions = [Region.parse(cast(Sequence[float], given))]
    regions = list(dict.fromkeys(regions))
    if not 1 <= len(regions) <= MAX_REGIONS:
        raise ZslError(f"`region` takes from 1 to {MAX_REGIONS:,} regions, not {len(regions):,}.")
    names = [(region.name or "").casefold() for region in regions]
    if len(names) > 1 and not all(names):
        raise ZslError("With several regions each needs a name, as in `region='left=0,0,0.5,1'`.")
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise ZslError(f'`region` has two regions named "{twice}".')
    return tuple(regions)


def rounded(x: float, y: float, width: float, height: float) -> UnitBox:
    return round(x, _DECIMALS), round(y, _DECIMALS), round(width, _DECIMALS), round(height, _DECIMALS)


def span_around(centre: float, length: float, side: int) -> tuple[int, int]:
    """A span of pixels around `centre`, moved inwards if it would cross the picture's edge."""
    pixels = min(side, round(length))
    start = min(max(0, round(centre - pixels / 2)), side - pixels)
    return start, start + pixels


def _from_text(text: str) -> Region:
    name, equals, numbers = text.rpartition("=")
    return Region.parse(numbers, _checked_name(name) if equals else None)


def _checked_name(name: object) -> str:
    if not (isinstance(name, str) and 0 < len(name.strip()) <= _LONGEST_NAME and name.isprintable()):
        raise ZslError(
            f"`region` needs a name of 1 to {_LONGEST_NAME} printable characters, not {name!r:.200}."
        )
    return name.strip()


def _span(start: float, length: float, scale: int) -> tuple[int, int]:
    """Its start and end in whole pixels, at least one pixel apart."""
    end = max(1, round((start + length) * scale))
    return min(round(start * scale), end - 1), end
