"""What has become of a camera's frames."""

from dataclasses import dataclass


@dataclass
class CameraTally:
    classified: int = 0
    dropped: int = 0  # frames that `fps` asked for, but that newer ones replaced
    reconnections: int = 0
    fault: str | None = None  # why it is down now, which may differ from the row of the outage
    reused: int = 0  # classified frames that had not changed, and were spared the model
    gaps: int = 0  # the times that it went unwatched for so long that its events were ended
