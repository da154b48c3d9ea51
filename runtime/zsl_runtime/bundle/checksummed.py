"""A folder of files, described by one JSON record that holds their checksums: a bundle or a checkpoint.

Every file's size is checked on opening, and its content when it is about to be used.
"""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from zsl_runtime.core.errors import BundleError, DamagedBundleError
from zsl_runtime.core.parallel import map_in_order

Record = TypeVar("Record")


@dataclass(frozen=True)
class FileRecord:
    size_bytes: int
    sha256: str


def record_of(path: Path) -> FileRecord:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
        return FileRecord(file.tell(), digest.hexdigest())


def records_of(folder: Path, known: Mapping[str, FileRecord] = {}) -> dict[str, FileRecord]:
    """Of each file in it. Those whose records are `known` are not read again."""
    paths = sorted(folder.iterdir())
    records = map_in_order(lambda path: known.get(path.name) or record_of(path), paths)
    return {path.name: record for path, record in zip(paths, records, strict=True)}


@dataclass(frozen=True)
class FolderKind:
    noun: str
    command: str  # the one that writes it
    record_name: str
    format_version: int
    telltale_files: frozenset[str]  # any two of these mark such a folder, even a damaged one
    other_files: frozenset[str]

    def write(self, folder: Path, record: Any) -> None:
        fields = {"format_version": self.format_version, **msgspec.to_builtins(record)}
        (folder / self.record_name).write_text(json.dumps(fields | {"checksum": _checksum(fields)}, indent=2))

    def read(self, folder: Path, record_type: type[Record]) -> Record:
        if not folder.is_dir():
            raise BundleError(
                f"There is no {self.noun} folder {folder}. `zsl-edge {self.command}` writes one."
            )
        if not (folder / self.record_name).exists():
            raise DamagedBundleError(
                f"{folder} is not a {self.noun}, or is damaged: it has no {self.record_name}."
            )
        try:
            fields = json.loads((folder / self.record_name).read_bytes())
            if fields["format_version"] > self.format_version:
                raise BundleError(
                    f"The {self.noun} {folder} has the newer format {fields['format_version']}, and this "
                    f"zsl-edge reads up to format {self.format_version}. Upgrade zsl-edge."
                )
            if fields.pop("checksum") != _checksum(fields):
                raise ValueError("wrong checksum")
            record = msgspec.convert(fields, record_type)
        except (ValueError, KeyError, TypeError, msgspec.ValidationError):
            raise self.damaged(folder, f"{self.record_name} has changed since it was written") from None
        for name, file in fields["files"].items():
            if not (folder / name).is_file():
                raise self.damaged(folder, f"{name} is missing")
            if (size := (folder / name).stat().st_size) != file["size_bytes"]:
                raise self.damaged(folder, f"{name} has {size:,} bytes instead of {file['size_bytes']:,}")
        return record

    def verified(self, path: Path, files: dict[str, FileRecord]) -> Path:
        if record_of(path) != files[path.name]:
            raise self.damaged(path.parent, f"{path.name} does not match its checksum")
        return path

    def damaged(self, folder: Path, fault: str) -> DamagedBundleError:
        return DamagedBundleError(
            f"The {self.noun} {folder} is damaged: {fault}. Copy or {self.command} it again."
        )


def _checksum(fields: dict[str, Any]) -> str:
    """Of the standard library's JSON, whose spacing and escapes are thereby part of the format."""
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()
