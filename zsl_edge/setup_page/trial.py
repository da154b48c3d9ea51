"""Tries labels on a rectangle of a camera's picture, and words the lines that would make it a region."""

import textwrap
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import yaml

from zsl_edge.api.classifier import Classifier
from zsl_edge.api.encoder import Encoder
from zsl_edge.serve import limits
from zsl_edge.watch import values
from zsl_edge.watch.settings import NAME_RULE, is_name
from zsl_edge.watch.site import CameraSettings
from zsl_edge.watch.yaml_file import SettingsFile
from zsl_runtime.core.errors import ZslError
from zsl_runtime.encoders.part import Part
from zsl_runtime.media.live_frames import frame_picture
from zsl_runtime.media.region import Region
from zsl_runtime.pipeline.options import LabelOptions, Options
from zsl_runtime.pipeline.rows import Row


@dataclass
class Trial:
    row: Row
    lines: str  # for the file
    where: str  # a sentence that says where they go


class Trials:
    """It keeps the latest classifier, since the page tries the same labels on each new picture."""

    def __init__(self, encoder: Encoder) -> None:
        self._encoder, self._lock = encoder, threading.Lock()
        self._latest: tuple[Options, Classifier] | None = None

    def row(self, camera: CameraSettings, part: Part, region: Region, labels: Sequence[str]) -> Row:
        """With the settings that the region would inherit."""
        if len(labels) > limits.FEW_TEXTS or any(len(one) > limits.TEXT_CHARACTERS for one in labels):
            raise ZslError(f"Try at most {limits.FEW_TEXTS} labels of {limits.TEXT_CHARACTERS} characters.")
        options = replace(camera.options, labels=tuple(labels), classes=None)
        assert part.frame
        with self._lock:
            if not (self._latest and self._latest[0] == options):
                self._latest = options, Classifier(**options.keywords(LabelOptions), encoder=self._encoder)
            (row,) = self._latest[1].classify(frame_picture(part.frame), region=_numbers(region))
        if row.error:
            raise ZslError(f"The box cannot be used: {row.error}.")
        return row


def new_region(name: str, box: str) -> Region:
    if not is_name(name := name.strip()):
        raise ZslError(f"A region's {NAME_RULE}")
    return replace(values.box(box), name=name)


def lines_for(
    file: SettingsFile, camera: CameraSettings, region: Region, labels: Sequence[str]
) -> tuple[str, str]:
    """The lines, indented as the file is, and where they go."""
    keys = ["cameras", camera.feed.name]
    section: dict[Any, Any] = file.content["cameras"][camera.feed.name]
    typed = [label.replace("${", "$${") for label in labels]
    content: dict[Any, Any] = {region.name: {"box": _numbers(region), "labels": typed}}
    if camera.regions:
        keys, section = [*keys, "regions"], section["regions"]
    else:
        content = {"regions": content}
    text = yaml.safe_dump(content, default_flow_style=None, allow_unicode=True, width=10**9)
    last = list(section)[-1]  # it is the section's own, even if an anchor brings in others
    line, name = file.place(*keys).line, file.path.name
    if camera.regions and region.name in section:
        old = file.place(*keys, str(region.name)).line
        where = f"In {name}, these lines take the place of the region at line {old}."
    elif last.place.line == line:
        where = f"Add these settings to those in braces on line {line} of {name}."
    else:
        where = f"Paste these lines into {name} below line {line}, “{keys[-1]}:”."
    if not camera.regions:
        where += " The camera is then watched only in its regions."
    return textwrap.indent(text, " " * last.column * (last.place.line != line)), where


def _numbers(region: Region) -> list[float]:
    return [
        int(one) if one.is_integer() else one for one in (region.x, region.y, region.width, region.height)
    ]
