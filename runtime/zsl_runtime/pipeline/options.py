"""Which part of its sources one run looks at, and how it reports them."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from zsl_runtime.core.errors import ZslError
from zsl_runtime.encoders.drafts import DraftCheck
from zsl_runtime.media.detections.file import Detections
from zsl_runtime.media.region import Region
from zsl_runtime.pipeline.snapshot_folder import Snapshots

MAX_FPS = 1000
NO_BOXES_LIVE = "--boxes names the photos that its boxes are in, so it cannot go with cameras."


@dataclass(frozen=True)
class RunOptions:
    fps: float = 1.0
    events: bool = False
    regions: tuple[Region, ...] = ()
    duration: float | None = None
    stop: threading.Event | None = None
    adapt: bool = False
    on_embedded: Callable[[], None] = lambda: None  # progress while `adapt` holds the rows back
    hide_stamps: bool = False
    windows: bool = False
    draft_check: DraftCheck | None = None  # without it, every vector is exact
    boxes: Detections | None = None
    snapshots: Snapshots | None = None
    reuse: bool = True  # an earlier frame's result, for a frame that looks the same
    insecure: bool = False  # whether cameras' certificates go unchecked
    # Set when a camera's run has news: a frame, a result or a saved picture.
    wake: threading.Event = field(default_factory=threading.Event)

    def __post_init__(self) -> None:
        if self.regions and self.boxes:
            raise ZslError("--region and --boxes both say which parts to classify. Give one of them.")
        if self.snapshots and not self.events:
            raise ZslError("--snapshots saves a picture for each event, so it needs --events.")
        if not 0 <= self.fps <= MAX_FPS:
            raise ZslError(f"--fps must be between 0, for every frame, and {MAX_FPS:,}, not {self.fps:g}.")
        if self.duration is not None and not self.duration > 0:
            raise ZslError(f"--duration must be a number of seconds above 0, not {self.duration:g}.")

    @property
    def is_stopped(self) -> bool:
        return self.stop is not None and self.stop.is_set()
