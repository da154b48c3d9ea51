"""A folder of files, described by one JSON record that holds their checksums: a bundle or a checkpoint.

Every file's size is checked on opening, and its content when it is about to be used.
"""

import hashlib
import json
from dataclasses import asdict, dataclass, is_dataclass
from pathlib import Path
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin, get_type_hints

from zsl_runtime.core.errors import BundleError, DamagedBundleError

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


def records_of(folder: Path) -> dict[str, FileRecord]:
    return {path.name: record_of(path) for path in sorted(folder.iterdir())}


@dataclass(frozen=True)
class FolderKind:
    noun: str
    command: str  # the one that writes it
    record_name: str
    format_version: int
    telltale_files: frozenset[str]  # any two of these mark such a folder, even a damaged one
    other_files: frozenset[str]

    def write(self, folder: Path, record: Any) -> None:
        fields = {"format_version": self.format_version, **asdict(record)}
        # One line a field keeps the long lists from burying the rest.
        lines = [
            f'  "{key}": {json.dumps(value)}'
            for key, value in (fields | {"checksum": _checksum(fields)}).items()
        ]
        (folder / self.record_name).write_text("{\n" + ",\n".join(lines) + "\n}\n", "utf-8")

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
            record: Record = _build(record_type, fields)
        except (ValueError, KeyError, TypeError):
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
    return hashlib.sha256(json.dumps(fields, sort_keys=True).encode()).hexdigest()


def _build(kind: Any, value: Any) -> Any:
    """The reverse of `dataclasses.asdict`."""
    origin, parts = get_origin(kind), get_args(kind)
    if value is None:
        return None
    if origin is UnionType:
        return _build(parts[0], value)
    if origin is list:
        return [_build(parts[0], item) for item in value]
    if origin is dict:
        return {key: _build(parts[1], item) for key, item in value.items()}
    if is_dataclass(kind) and isinstance(kind, type):
        hints = get_type_hints(kind)  # a field that an older format lacks takes its default
        return kind(**{name: _build(hints[name], item) for name, item in value.items() if name in hints})
    return value
