"""Where a picture came from."""

from dataclasses import dataclass

UnitBox = tuple[float, float, float, float]  # x, y, width and height, as fractions of the upright picture


@dataclass(frozen=True)
class Origin:
    """Every stage passes it on unopened, and its fields end up in the row."""

    source: str | None
    time: float | None = None  # of a frame: seconds into its video, or into a camera's run
    captured: str | None = None  # of a camera's frame, by the wall clock
    taken: str | None = None  # by the file's own record
    region: str | None = None  # the name of the part of the picture that is meant
    box: UnitBox | None = None  # where that part is
