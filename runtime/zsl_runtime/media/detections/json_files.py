"""The results of MegaDetector, SpeciesNet and PyTorch-Wildlife, and COCO's annotations and results."""

import codecs
import math
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import msgspec

from zsl_runtime.core.errors import DataError, cause_of
from zsl_runtime.media.detections.detection import LARGEST_FRACTION, Found, picture_of_id

MAX_JSON_BYTES = 1_000_000_000

_Id = int | str | None


class _Box(msgspec.Struct, gc=False):
    bbox: list[float] | None = None
    conf: float | None = None
    confidence: float | None = None
    category: _Id = None
    label: _Id = None
    frame_number: Annotated[int, msgspec.Meta(ge=0)] | None = None


class _Record(msgspec.Struct, gc=False):
    """A picture or an annotation: a list of results may hold either. Other fields are never built."""

    file: str | None = None
    filepath: str | None = None
    file_name: str | None = None
    detections: msgspec.Raw = msgspec.Raw(b"null")  # decoded a picture at a time, to save memory
    id: _Id = None
    width: float | None = None
    height: float | None = None
    image_id: _Id = None
    category_id: _Id = None
    bbox: list[float] | None = None
    bbox_relative: list[float] | None = None  # in COCO Camera Traps
    score: float | None = None
    confidence: float | None = None
    conf: float | None = None


class _Category(msgspec.Struct):
    id: _Id = None
    name: str | None = None


class _File(msgspec.Struct):
    images: list[_Record] | None = None
    predictions: list[_Record] | None = None
    annotations: list[_Record] | None = None
    categories: list[_Category] | None = None
    detection_categories: dict[str, str] | None = None
    info: msgspec.Raw = msgspec.Raw(b"null")  # COCO's may hold anything


class _DetectorMetadata(msgspec.Struct):
    typical_detection_threshold: Annotated[float, msgspec.Meta(ge=0, le=1)]


class _Info(msgspec.Struct):
    detector_metadata: _DetectorMetadata


class _WildlifePicture(msgspec.Struct, gc=False):
    img_id: str
    bbox: list[tuple[float, float, float, float]]  # two corners, in pixels
    category: list[_Id]
    confidence: list[float]


class _WildlifeFile(msgspec.Struct):
    annotations: list[_WildlifePicture]
    categories: dict[str, str] | list[str] | None = None


def read_json(path: Path) -> tuple[Iterator[Found], float | None]:
    """Its boxes, and the least confidence that it recommends."""
    file = _decoded(path)
    if isinstance(file, _WildlifeFile):
        return _from_wildlife(file, str(path)), None
    if isinstance(file, list):
        is_coco = any(record.image_id is not None or record.bbox for record in file)
        file = _File(annotations=file) if is_coco else _File(images=file)
    pictures = file.predictions if file.images is None else file.images
    if file.annotations is not None:
        return _from_coco(file, str(path)), None
    if pictures is None or not all(record.file or record.filepath for record in pictures):
        raise DataError(
            f'{path} is neither MegaDetector\'s JSON ("images", each with "file" and "detections") nor '
            'COCO\'s ("images" and "annotations", or a list of results with "image_id" and "bbox").'
        )
    return _from_megadetector(pictures, file.detection_categories or {}, str(path)), _threshold(file.info)


def _threshold(info: msgspec.Raw) -> float | None:
    with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
        return msgspec.json.decode(
            info, type=_Info, strict=False
        ).detector_metadata.typical_detection_threshold
    return None


def _decoded(path: Path) -> _File | list[_Record] | _WildlifeFile:
    try:
        if path.stat().st_size > MAX_JSON_BYTES:
            raise DataError(f"{path} is over the limit of {MAX_JSON_BYTES // 10**9} GB. Split it.")
        content = path.read_bytes().removeprefix(codecs.BOM_UTF8)
        with suppress(msgspec.ValidationError):
            if (wildlife := msgspec.json.decode(content, type=_WildlifeFile)).annotations:
                return wildlife
        decoded: _File | list[_Record] = msgspec.json.decode(
            content, type=_File | list[_Record], strict=False
        )
    except OSError as error:
        raise DataError(f"Cannot read {path}: {cause_of(error)}.") from None
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise DataError(f"{path} cannot be read as a detector's JSON, in UTF-8: {error}.") from None
    return decoded


def _from_megadetector(pictures: list[_Record], names: Mapping[str, str], place: str) -> Iterator[Found]:
    decoder = msgspec.json.Decoder(list[_Box] | None, strict=False)
    known = {*names, *names.values()}
    for record in pictures:
        yield Found(picture := str(record.file or record.filepath))
        try:
            detections = decoder.decode(record.detections)
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            raise DataError(f'{place}: the "detections" of {picture} cannot be read: {error}.') from None
        for found in detections or ():
            confidence = found.confidence if found.conf is None else found.conf
            is_suppressed = confidence is not None and confidence < 0  # as a rock that was found too often
            is_unlisted = names and found.category is not None and str(found.category) not in known
            if is_suppressed or is_unlisted:
                continue
            x, y, width, height = box = _four(found.bbox, picture, place)
            if found.confidence is not None and max(box) > LARGEST_FRACTION:
                box = x, y, width - x, height - y  # Microsoft's command writes corners in pixels
            name = _name(found.label or found.category, names)
            yield Found(picture, box, name, confidence, None, place, found.frame_number)


def _from_wildlife(file: _WildlifeFile, place: str) -> Iterator[Found]:
    listed = file.categories or {}
    names = listed if isinstance(listed, dict) else {str(number): name for number, name in enumerate(listed)}
    for record in file.annotations:
        yield Found(picture := record.img_id)
        if not len(record.bbox) == len(record.category) == len(record.confidence):
            raise DataError(f"{place}: {picture} does not have a category and a confidence for each box.")
        for (x, y, right, bottom), category, confidence in zip(
            record.bbox, record.category, record.confidence, strict=True
        ):
            yield Found(
                picture, (x, y, right - x, bottom - y), _name(category, names), confidence, None, place
            )


def _from_coco(file: _File, place: str) -> Iterator[Found]:
    names = {str(category.id): category.name for category in file.categories or () if category.name}
    images = {str(image.id): image for image in file.images or ()}
    for image in file.images or ():
        if image.id is not None and image.file_name != (other := images[str(image.id)].file_name):
            raise DataError(f'{place}: both {image.file_name} and {other} have the "id" {image.id}.')
        if not all(math.isfinite(side or 0) for side in (image.width, image.height)):
            raise DataError(f'{place}: the "width" or "height" of {image.file_name} is not a finite number.')
    yield from (Found(image.file_name) for image in images.values() if image.file_name)
    for found in file.annotations or ():
        if found.file_name is None and (
            str(found.image_id) not in images if images else found.image_id is None
        ):
            raise DataError(f'{place}: a box has the "image_id" {found.image_id}, which no picture has.')
        if numbers := found.bbox or found.bbox_relative:  # else it labels the whole picture
            image = images.get(str(found.image_id), _Record())
            picture = found.file_name or image.file_name or picture_of_id(found.image_id)
            size = (round(image.width or 0), round(image.height or 0))
            box, name = _four(numbers, picture, place), _name(found.category_id, names)
            stated = (value for value in (found.score, found.confidence, found.conf) if value is not None)
            drawn_on = size if min(size) > 0 else None
            yield Found(picture, box, name, next(stated, None), drawn_on, place, is_relative=not found.bbox)


def _four(numbers: list[float] | None, picture: str, place: str) -> tuple[float, float, float, float]:
    if numbers is None or len(numbers) != 4:
        raise DataError(f'{place}: a "bbox" of {picture} does not have four numbers.')
    x, y, width, height = numbers
    return x, y, width, height


def _name(category: _Id, names: Mapping[str, str]) -> str | None:
    return None if category is None else names.get(str(category), str(category))
