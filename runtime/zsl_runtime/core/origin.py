"""Where a picture came from."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Origin:
    """Every stage passes it on unopened, and its fields end up in the row."""

    source: str | None
    time: float | None = None  # of a frame: seconds into its video, or into a camera's run
    captured: str | None = None  # of a camera's frame, by the wall clock
