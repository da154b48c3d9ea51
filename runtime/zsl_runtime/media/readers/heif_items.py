"""The items of a HEIF or AVIF file: pictures, their tiles and their transparency (ISO/IEC 23008-12)."""

import re
import struct
from collections import defaultdict
from dataclasses import dataclass, field

from zsl_runtime.media.readers.boxes import Fields, boxes
from zsl_runtime.media.readers.raster import Size

_ALPHA = re.compile(rb":alpha\0|:auxid:1\0")


@dataclass
class Item:
    properties: list[tuple[bytes, memoryview]] = field(default_factory=list)  # in the order that they apply
    extents: list[memoryview] = field(default_factory=list)  # its coded data
    tiles: list["Item"] = field(default_factory=list)  # of a grid, row by row
    auxiliaries: list["Item"] = field(default_factory=list)

    def find(self, kind: bytes, start: bytes = b"") -> bytes | None:
        """A property's body, if it has that start."""
        bodies = (bytes(body) for name, body in self.properties if name == kind)
        return next((body for body in bodies if body.startswith(start)), None)

    @property
    def size(self) -> Size:
        width, height = struct.unpack(">4xII", self.find(b"ispe") or b"")
        return width, height

    @property
    def nclx(self) -> tuple[int, ...] | None:
        """The code points of primaries, transfer and matrix, and a byte whose top bit means full range."""
        body = self.find(b"colr", b"nclx")
        return struct.unpack_from(">4xHHHB", body) if body else self.tiles[0].nclx if self.tiles else None

    @property
    def alpha(self) -> "Item | None":
        return next((item for item in self.auxiliaries if _ALPHA.search(item.find(b"auxC") or b"")), None)


def primary_item(content: bytes) -> Item:
    """An empty one for a sequence that has no still picture."""
    file = memoryview(content)
    meta = dict(boxes(dict(boxes(file)).get(b"meta", file[:0])[4:]))
    if b"pitm" not in meta:
        return Item()
    items: dict[int, Item] = defaultdict(Item)
    _add_properties(items, meta[b"iprp"])
    _add_extents(items, Fields(meta[b"iloc"]), [file, meta.get(b"idat", file[:0])])
    if b"iref" in meta:
        _add_references(items, Fields(meta[b"iref"]))
    return items[int.from_bytes(meta[b"pitm"][4:], "big")]


def _add_properties(items: dict[int, Item], body: memoryview) -> None:
    properties = list(boxes(dict(boxes(body))[b"ipco"]))
    for fields in (Fields(table) for kind, table in boxes(body) if kind == b"ipma"):
        length, mask = (2, 0x7FFF) if fields.flags & 1 else (1, 0x7F)
        for _ in range(fields.next(4)):
            item = items[fields.next(4 if fields.version else 2)]
            places = [fields.next(length) & mask for _ in range(fields.next(1))]
            item.properties += [properties[place - 1] for place in places if place]


def _add_extents(items: dict[int, Item], fields: Fields, stores: list[memoryview]) -> None:
    offset_bytes, length_bytes = divmod(fields.next(1), 16)
    base_bytes, index_bytes = divmod(fields.next(1), 16)
    id_bytes = 4 if fields.version == 2 else 2
    for _ in range(fields.next(id_bytes)):
        item = items[fields.next(id_bytes)]
        store = stores[bool(fields.version and fields.next(2))]
        fields.next(2)
        base = fields.next(base_bytes)
        for _ in range(fields.next(2)):
            fields.next(index_bytes if fields.version else 0)
            start, length = base + fields.next(offset_bytes), fields.next(length_bytes)
            item.extents.append(store[start : start + length if length else None])


def _add_references(items: dict[int, Item], fields: Fields) -> None:
    code = "I" if fields.version else "H"
    for kind, body in boxes(fields.rest):
        source, count = struct.unpack_from(f">{code}H", body)
        for target in struct.unpack_from(f">{code}H{count}{code}", body)[2:]:
            if kind == b"dimg":
                items[source].tiles.append(items[target])
            elif kind == b"auxl":
                items[target].auxiliaries.append(items[source])
