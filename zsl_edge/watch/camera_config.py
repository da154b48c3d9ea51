"""The `cameras:` of a cameras.yaml. A region inherits what it does not set from its camera."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import quote

from zsl_edge.data.examples import ExamplePhotos
from zsl_edge.watch.site import CameraSettings, View
from zsl_edge.watch.yaml_file import Readers, Setting, SettingsError
from zsl_runtime.core.errors import LabelError, ZslError
from zsl_runtime.labels.gather import gather_labels, read_labels
from zsl_runtime.labels.label import MAX_LABELS, Label, check_encodable, checked_labels, without
from zsl_runtime.labels.wording import check_prompts
from zsl_runtime.media.region import MAX_REGIONS, Region
from zsl_runtime.media.video.addresses import is_device, location
from zsl_runtime.media.video.tls import Verify, read_certificates
from zsl_runtime.pipeline.options import MAX_FPS, RunOptions

_NAME = re.compile(r"[^/+#:@\s]([^/+#:@]{0,98}[^/+#:@\s])?")


def read_cameras(setting: Setting) -> list[CameraSettings]:
    cameras = []
    for name, entry in _named(setting, "camera"):
        with setting.file.collecting():
            cameras.append(_camera(name, entry))
    return cameras


def check_labels(view: View, is_pretrained: bool) -> None:
    """What needs both the labels and the examples. Another bundle may have labels of its own."""
    options = view.options
    with view.setting.locating_errors():
        labels = gather_labels(options.get("labels"), options.get("classes"))
        with view.setting.entries().get("examples", view.setting).locating_errors():
            photos = ExamplePhotos(options.get("examples"), labels, view.has_tags)
        if is_pretrained:
            if not (labels or photos.classes):
                raise view.setting.error("this needs `labels:` or `examples:`.")
            with view.setting.entries().get("labels", view.setting).locating_errors():
                check_encodable(without(labels, photos.classes))


def escaped_in_address(value: str, before: str, after: str) -> str:
    """A variable in the login or in a parameter's value is taken literally, whatever it holds."""
    if before and re.match(r"[^/]*@", after):
        return quote(os.fsencode(value), safe=":")
    return quote(os.fsencode(value), safe="") if before.endswith("=") else value


def _named(setting: Setting, kind: str) -> Iterator[tuple[str, Setting]]:
    if not (setting.is_mapping and (entries := setting.entries())):
        raise setting.error(f"give each {kind} a line `NAME:`, with its settings indented below it.")
    by_folded_name: dict[str, Setting] = {}
    for name, entry in entries.items():
        with setting.file.collecting():
            if not (_NAME.fullmatch(name) and name.isprintable()):
                raise entry.error(
                    f"a {kind}'s name is part of its MQTT topics. It takes 1 to 100 printable characters, "
                    "and none of / + # : @."
                )
            if (first := by_folded_name.setdefault(name.casefold(), entry)) is not entry:
                raise entry.error(f"this name differs only in case from the one on line {first.line}.")
            yield name, entry


def _camera(name: str, setting: Setting) -> CameraSettings:
    readers = {"source": _source, "verify": _verify, "regions": _regions, **_INHERITED}
    values = _read(setting, readers, "source")
    address, regions = values.pop("source", ""), values.pop("regions", None)
    verify = values.pop("verify", True)
    if regions and "box" in values:
        raise setting.entries()["box"].error("a camera with regions has no box. Give one to each region.")
    views = []
    for region_name, entry, overrides in regions or [(None, setting, {})]:
        options = values | overrides
        box, fps = options.pop("box", None), options.pop("fps", RunOptions.fps)
        reuse, labels = options.pop("reuse", RunOptions.reuse), options.pop("labels", {})
        views.append(View(name, box and replace(box, name=region_name), fps, reuse, options | labels, entry))
    return CameraSettings(name, address, views, verify)


def _regions(setting: Setting) -> list[tuple[str, Setting, dict[str, Any]]]:
    regions = []
    for name, entry in _named(setting, "region"):
        with setting.file.collecting():
            regions.append((name, entry, _read(entry, _INHERITED, "box")))
    if len(regions) > MAX_REGIONS:
        raise setting.error(f"over the limit of {MAX_REGIONS:,} regions.")
    return regions


def _read(setting: Setting, readers: Readers, required: str) -> dict[str, Any]:
    """`classes:` is the command line's word for a file of labels."""
    values = setting.read(readers, required)
    if "classes" in values and "labels" in values:
        raise setting.entries()["classes"].error("give `labels:` or `classes:`, not both.")
    return {"labels" if name == "classes" else name: value for name, value in values.items()}


def _source(setting: Setting) -> str:
    address = setting.text(escaped_in_address).strip()
    if not (is_device(address) or re.match(r"(rtsp|http)s?:", address, re.IGNORECASE)):
        raise setting.error(
            "this takes an address that starts with rtsp://, rtsps://, http:// or https://, "
            "or a device such as /dev/video0."
        )
    location(address)
    return address


def _verify(setting: Setting) -> Verify:
    with suppress(SettingsError):
        return setting.flag()
    read_certificates(path := setting.path())
    return path


def _box(setting: Setting) -> Region:
    parts = setting.elements()
    if len(parts) == 1 and not setting.is_mapping:
        numbers = parts[0].text()
    else:
        numbers = ",".join(f"{part.number():.12g}" for part in parts if not setting.is_mapping)
    if not re.fullmatch(r"[-\d.e ]+(,[-\d.e ]+){3}", numbers):
        raise setting.error("this takes four numbers, [x, y, width, height], in pixels or as fractions.")
    try:
        return Region.parse(numbers)
    except ZslError as error:
        raise setting.error(str(error).replace("--region", "the box")) from None


def _labels(setting: Setting) -> dict[str, list[str] | Path]:
    """The keyword of `Classifier` for a list, a mapping to descriptions, or a file."""
    if not (setting.is_list or setting.is_mapping):
        if not os.path.exists(path := setting.path()):
            raise setting.error(f"there is no file {str(path)!r}. Write a list of labels as [car, person].")
        read_labels(path)
        return {"classes": path}
    labels: list[Label] = []
    for element in setting.elements():
        if not element.is_mapping:
            labels.append(_label(element.text(), "", element))
        elif len(labels) <= MAX_LABELS:
            for name, entry in element.entries().items():
                labels.append(_label(name, "" if entry.is_blank else entry.text(may_be_empty=True), entry))
    try:
        labels = checked_labels(labels)
    except LabelError as error:
        raise SettingsError(setting.file.redact(str(error))) from None
    if not labels:
        raise setting.error("the list is empty.")
    return {"labels": [label.line for label in labels]}


def _label(name: str, description: str, setting: Setting) -> Label:
    name, description = (re.sub(r"[\t\r\n]+", " ", text).strip() for text in (name, description))
    return Label(name, description or None, setting.place)


def _prompts(setting: Setting) -> list[str]:
    prompts = [element.text() for element in setting.elements()]
    check_prompts(prompts)
    return prompts


_INHERITED: Readers = {
    "labels": _labels,
    "classes": _labels,
    "examples": Setting.existing_path,
    "box": _box,
    "fps": lambda setting: setting.number(0, MAX_FPS),
    "reuse": Setting.flag,
    "threshold": lambda setting: setting.number(0, 1),
    "min_confidence": lambda setting: setting.number(0, 1),
    "multi_label": Setting.flag,
    "closed_set": Setting.flag,
    "prompts": _prompts,
    "top_k": lambda setting: setting.whole_number(1, MAX_LABELS),
    "favour_unseen": Setting.number,
    "attributes": Setting.existing_path,
    "word_vectors": Setting.existing_path,
}
