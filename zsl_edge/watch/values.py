"""The values of a cameras.yaml that need more than pydantic's own checks."""

import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from pydantic import ValidationInfo

from zsl_edge.api.bundles import PRETRAINED
from zsl_edge.watch.yaml_file import Place, Scalar, SettingsError, text_of
from zsl_runtime.core.declarations import respelt
from zsl_runtime.core.display import parse_size
from zsl_runtime.core.errors import LabelError, ZslError
from zsl_runtime.labels.gather import read_labels
from zsl_runtime.labels.label import Label, checked_labels
from zsl_runtime.labels.wording import check_prompts
from zsl_runtime.media.items import Failure
from zsl_runtime.media.region import Region
from zsl_runtime.media.video.addresses import is_device, location
from zsl_runtime.media.video.files import read_video

HOST = r"([\w-]{1,63}\.)*[\w-]{1,63}\.?|[\da-fA-F.]*(:[\da-fA-F.]*){2,}(%\w+)?"


def path(name: str | Path, info: ValidationInfo) -> Path:
    """A relative one starts at the file's folder."""
    return Path(str(info.context), os.path.expanduser(name))


def existing_path(name: str | Path, info: ValidationInfo) -> Path:
    if not os.path.exists(found := path(name, info)):
        raise ZslError(f"{found} does not exist.")
    return found


def bundle(name: str, info: ValidationInfo) -> str | Path:
    return name if name == PRETRAINED else existing_path(name, info)


def encoder(name: str, info: ValidationInfo) -> str | Path:
    return folder if (folder := path(name, info)).is_dir() else name


def size(text: str) -> str:
    if not parse_size(text, "this"):
        raise ZslError("this takes a size above 0.")
    return text


def source(address: str, info: ValidationInfo) -> str | Path:
    """A camera's address, or a recording. What is neither may hold a password, and is never shown."""
    if is_device(address) or re.match(r"(rtsp|http)s?:", address, re.IGNORECASE):
        location(address)
        return address
    if not os.path.isfile(recording := path(address, info)):
        raise ValueError
    if isinstance(first := next(read_video(str(recording), 0)), Failure):
        raise ZslError(f"{recording}: {first.cause}.")
    return recording


def headers(value: Any) -> dict[str, str]:
    if not isinstance(value, dict):
        raise ZslError("this takes lines such as `Authorization: Bearer ${TOKEN}` below it.")
    if not all(re.fullmatch(r"[\w!#$%&'*+.^`|~-]+", name, re.ASCII) for name in value):
        raise ZslError("a header's name is one word, such as X-Api-Key, with a colon and a space after it.")
    found = {name: text_of(entry).strip() for name, entry in value.items()}
    for name, text in found.items():
        if not (text.isascii() and text.isprintable()):
            raise name.place.error("a header's value is one line of ASCII text.")
    return found


def webhook(address: str) -> str:
    url = urlsplit(address)
    if not (url.scheme in ("http", "https") and url.port != 0 and re.fullmatch(HOST, url.hostname or "")):
        raise ValueError
    return address


def box(value: Any) -> Region:
    numbers = ",".join(map(text_of, value)) if isinstance(value, list) else value
    if not (isinstance(numbers, str) and re.fullmatch(r"[-+\d.eE ]+(,[-+\d.eE ]+){3}", numbers)):
        raise ZslError("this takes four numbers, [x, y, width, height], in pixels or as fractions.")
    try:
        return Region.parse(numbers)
    except ZslError as error:
        raise ZslError(respelt(str(error), {"region": "the box"})) from None


def prompts(value: Any) -> list[str]:
    check_prompts(found := list(map(text_of, _elements(value))))
    return found


def labels(value: Any, info: ValidationInfo) -> list[str] | Path:
    """A file, or the lines of a list or of a mapping to descriptions."""
    if isinstance(value, str):
        if not os.path.exists(file := path(value, info)):
            raise ZslError(f"there is no file {str(file)!r}. Write a list of labels as [car, person].")
        read_labels(file)
        return file
    found: list[Label] = []
    for element in _elements(value):
        if isinstance(element, dict):
            for name, entry in element.items():
                is_blank = isinstance(entry, Scalar) and entry.is_blank
                found.append(_label(name, "" if is_blank else text_of(entry, may_be_empty=True), name.place))
        else:
            found.append(_label(text_of(element), "", element.place))
    try:
        lines = [line for label in checked_labels(found) for line in label.lines]
    except LabelError as error:  # it has the label's own place
        raise SettingsError(str(error)) from None
    if not lines:
        raise ZslError("the list is empty.")
    return lines


def _elements(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _label(name: str, description: str, place: Place) -> Label:
    name, description = (re.sub(r"[\t\r\n]+", " ", text).strip() for text in (name, description))
    return Label(name, description or None, str(place))
