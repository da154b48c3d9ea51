"""What a cameras.yaml describes, once it is checked."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from ssl import SSLContext

from zsl_edge.watch.yaml_file import SettingsFile
from zsl_runtime.media.region import Region
from zsl_runtime.pipeline.options import ModelOptions, Options
from zsl_runtime.pipeline.snapshot_folder import Snapshots

UNKNOWN = "unknown"


@dataclass(frozen=True, eq=False)
class ViewSettings:
    """A camera, or one of its regions: what has its own labels, events and state."""

    camera: str
    region: Region | None
    options: Options
    keys: tuple[str, ...]  # that lead to it in the file

    @property
    def region_name(self) -> str | None:
        return self.region.name if self.region else None

    @property
    def name(self) -> str:
        return f"{self.camera}/{self.region_name}" if self.region_name else self.camera


@dataclass(frozen=True)
class CameraSettings:
    name: str
    address: str = field(repr=False)
    views: Sequence[ViewSettings]
    verify: bool | Path = True

    @property
    def regions(self) -> tuple[Region, ...]:
        return tuple(view.region for view in self.views if view.region)


@dataclass(frozen=True)
class BrokerSettings:
    host: str
    port: int
    username: str | None
    password: str | None = field(repr=False)
    tls: SSLContext | None
    prefix: str
    discovery: bool
    discovery_prefix: str


@dataclass(frozen=True)
class Site:
    file: SettingsFile
    cameras: Sequence[CameraSettings]
    model: ModelOptions
    output: Path | None
    snapshots: Snapshots | None
    broker: BrokerSettings | None
    webhook: str | None = field(repr=False)

    @property
    def views(self) -> list[ViewSettings]:
        return [view for camera in self.cameras for view in camera.views]
