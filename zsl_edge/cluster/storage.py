"""Folders and files on any of pyarrow's file systems."""

import os
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import parse_qs

from pyarrow import fs

from zsl_runtime.core.errors import ZslError, cause_of
from zsl_runtime.media.formats import is_clutter
from zsl_runtime.media.video.addresses import has_password, is_uri, public_uri

# Else the AWS library asks the EC2 metadata address for a region and for credentials, on any machine.
METADATA_SWITCH = "AWS_EC2_METADATA_DISABLED"

_WHOLE_OR_ABSENT = ("s3", "gcs")  # an object appears only when all of it is written


@dataclass(frozen=True)
class Location:
    system: fs.FileSystem
    path: str

    @classmethod
    def of(cls, location: str) -> "Location":
        """A local path or a URI."""
        if not is_uri(location):
            return cls(fs.LocalFileSystem(), os.path.abspath(location))
        if has_password(location) or "sig" in parse_qs(location.partition("?")[2]):  # the job would store it
            raise ZslError("Give a store's credentials in each node's environment, not in its address.")
        os.environ.setdefault(METADATA_SWITCH, "true")
        try:
            system, path = fs.FileSystem.from_uri(location)
        except (OSError, ValueError, NotImplementedError) as error:
            name = public_uri(location)
            raise ZslError(f"Cannot open {name}: {cause_of(error).replace(location, name)}") from None
        return cls(system, path.rstrip("/") or "/")

    @property
    def is_local(self) -> bool:
        return isinstance(self.system, fs.LocalFileSystem)

    def __truediv__(self, name: str) -> "Location":
        return Location(self.system, f"{self.path}/{name}")

    def info(self) -> fs.FileInfo:
        return self.system.get_file_info(self.path)

    def exists(self) -> bool:
        return bool(self.info().type != fs.FileType.NotFound)

    def names(self) -> list[str]:
        """Sorted; none if the folder is absent."""
        return [entry.base_name for entry in self._entries()]

    def walk(self) -> Iterator[tuple[str, fs.FileInfo]]:
        """The files and the skipped folders below, by path from here, in a local walk's order."""
        for entry in self._entries():
            name = entry.base_name
            if entry.type == fs.FileType.Directory and not is_clutter(name):
                yield from ((f"{name}/{path}", info) for path, info in (self / name).walk())
            else:
                yield name, entry

    def read(self, most_bytes: int | None = None) -> bytes:
        with self.system.open_input_file(self.path) as file:
            return bytes(file.read(most_bytes))

    def download(self, target: str) -> None:
        with self.system.open_input_stream(self.path, compression=None) as stream, open(target, "wb") as file:
            while block := stream.read(8 << 20):
                file.write(block)

    def make_folder(self) -> None:
        if self.system.type_name not in _WHOLE_OR_ABSENT:
            self.system.create_dir(self.path)

    def write(self, content: bytes) -> None:
        """Whole or not at all, whenever the writer dies. Readers of Parquet pass over what it leaves."""
        folder, _, name = self.path.rpartition("/")
        partial = f"{folder}/.{name}.partial-{secrets.token_hex(4)}"
        if self.is_local:  # pyarrow cannot sync, and a node may lose power
            try:
                with open(partial, "xb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
                os.replace(partial, self.path)
            finally:
                Path(partial).unlink(missing_ok=True)
            return
        is_direct = self.system.type_name in _WHOLE_OR_ABSENT
        with self.system.open_output_stream(self.path if is_direct else partial, compression=None) as stream:
            stream.write(content)
        if is_direct:
            return
        try:
            self.system.move(partial, self.path)
        except NotImplementedError:  # on most Azure accounts, where a direct write shows an empty file first
            self.system.copy_file(partial, self.path)
            self.system.delete_file(partial)

    def delete(self) -> None:
        self.system.delete_file(self.path)

    def _entries(self) -> list[fs.FileInfo]:
        entries = self.system.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return sorted(entries, key=lambda entry: entry.base_name)
