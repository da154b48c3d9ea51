"""What a cameras.yaml describes, once it is checked."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from ssl import SSLContext

from zsl_edge.watch.yaml_file import SettingsFile
from zsl_runtime.core.origin import Origin
from zsl_runtime.media.items import Feed
from zsl_runtime.media.region import Region
from zsl_runtime.pipeline.options import ModelOptions, Options
from zsl_runtime.pipeline.rows import Row
from zsl_runtime.pipeline.snapshot_folder import Snapshots


def view_name(of: Origin | Row) -> str:
    return f"{of.source}/{of.region}" if of.region else str(of.source)


@dataclass(frozen=True, eq=False)
class ViewSettings:
    """A camera, or one of its regions: what has its own labels, events and state."""

    camera: str
    region: Region | None
    options: Options
    keys: tuple[str, ...]  # that lead to it in the file
    hold: float
    taught: Path  # its own folder of examples, which need not exist

    @property
    def region_name(self) -> str | None:
        return self.region.name if self.region else None

    @property
    def name(self) -> str:
        return view_name(Origin(self.camera, region=self.region_name))


@dataclass(frozen=True)
class CameraSettings:
    feed: Feed
    views: Sequence[ViewSettings]
    options: Options  # what a region inherits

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
    pictures: bool


@dataclass(frozen=True)
class Site:
    file: SettingsFile
    cameras: Sequence[CameraSettings]
    model: ModelOptions
    output: Path | None
    snapshots: Snapshots | None
    broker: BrokerSettings | None
    webhook: str | None = field(repr=False)
    fixed: Mapping[str, object] = field(repr=False)  # the settings that a reload cannot change
    is_being_set_up: bool = False  # whether a camera may still lack labels
    unlabelled: set[str] = field(default_factory=set)  # the names of those that do

    @property
    def views(self) -> list[ViewSettings]:
        return [view for camera in self.cameras for view in camera.views]
