"""Opens a bundle. Every file's size is checked at once, and its checksum when it is about to be used."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from zsl_runtime.errors import BundleError, DamagedBundleError
from zsl_runtime.manifest import MANIFEST, FileRecord, Manifest, weights_of


def record_of(path: Path) -> FileRecord:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
        return FileRecord(file.tell(), digest.hexdigest())


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> "Bundle":
        if not folder.is_dir():
            raise BundleError(f"There is no bundle folder {folder}. `zsl-edge export` writes one.")
        try:
            manifest = Manifest.from_json((folder / MANIFEST).read_bytes())
        except FileNotFoundError:
            raise DamagedBundleError(
                f"{folder} is not a bundle, or is damaged: it has no {MANIFEST}."
            ) from None
        except BundleError as error:
            raise BundleError(f"The bundle {folder} {error}") from None
        except (ValueError, KeyError, TypeError):
            raise _damaged(folder, f"{MANIFEST} has changed since export") from None
        for name, record in manifest.files.items():
            if not (folder / name).is_file():
                raise _damaged(folder, f"{name} is missing")
            if (size := (folder / name).stat().st_size) != record.size_bytes:
                raise _damaged(folder, f"{name} has {size:,} bytes instead of {record.size_bytes:,}")
        return cls(folder, manifest)

    def verified(self, name: str) -> Path:
        """The path of one of the bundle's files, after checking its content."""
        if record_of(self.folder / name) != self.manifest.files[name]:
            raise _damaged(self.folder, f"{name} does not match its checksum")
        return self.folder / name

    def verified_graph(self, name: str) -> Path:
        self.verified(weights_of(name))
        return self.verified(name)


def _damaged(folder: Path, fault: str) -> DamagedBundleError:
    return DamagedBundleError(f"The bundle {folder} is damaged: {fault}. Copy or export it again.")
