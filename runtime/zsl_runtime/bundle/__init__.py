"""The stored format, and a bundle opened for reading."""

import hashlib
import io
import os
import shutil
import tempfile
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from zsl_runtime.bundle.checksummed import record_of
from zsl_runtime.bundle.manifest import BUNDLE, Manifest, weights_of
from zsl_runtime.core.arrays import Floats
from zsl_runtime.core.errors import DamagedBundleError

Loaded = TypeVar("Loaded")


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest
    may_change: bool = False  # whether users might export or copy another over it
    repair: Callable[[], object] | None = None  # converts a cached bundle again
    gives_windows: bool = False  # whether its image encoder is run with them

    @classmethod
    def open(cls, folder: Path) -> "Bundle":
        return cls(folder, BUNDLE.read(folder, Manifest), may_change=True)

    @property
    def is_cached(self) -> bool:
        """Whether it was converted into the user's cache, and not exported."""
        return self.repair is not None

    def load(self, name: str, loader: Callable[[Path], Loaded]) -> Loaded:
        """`loader` gets the path of a verified file, beside its weights if it is a graph."""
        return self.load_all([name], loader)[0]

    def load_all(self, wanted: Sequence[str], loader: Callable[[Path], Loaded]) -> list[Loaded]:
        """As `load`, for graphs that share their weights.

        Loaders map files into memory, so where these may change they get a private copy, which is unlinked
        on return. Windows lets nobody change a mapped file.
        """
        names = [*wanted, *(set(map(weights_of, wanted)) & self.manifest.files.keys())]
        with ExitStack() as stack:
            folder = self.folder
            if self.may_change and os.name == "posix":
                with suppress(OSError):  # no room, or a read-only system: the originals will have to do
                    copies = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="zsl-edge-")))
                    for copied in names:
                        shutil.copyfile(self.folder / copied, copies / copied)
                    folder = copies
            for checked in names:
                self._verify(folder / checked)
            return [loader(folder / name) for name in wanted]

    def verified(self, name: str) -> Path:
        """The path of a file whose content has just been checked."""
        self._verify(self.folder / name)
        return self.folder / name

    def read(self, name: str) -> bytes:
        """A small file's verified content. What is in memory cannot change, so it needs no copy."""

        def matching() -> bytes | None:
            content = (self.folder / name).read_bytes()
            return (
                content if hashlib.sha256(content).hexdigest() == self.manifest.files[name].sha256 else None
            )

        return self.checked(name, matching)

    def array(self, name: str) -> Floats:
        array: Floats = np.load(io.BytesIO(self.read(name)))
        return array

    def arrays(self, name: str) -> dict[str, NDArray[Any]]:
        """Of a .npz or .safetensors file."""
        content = self.read(name)
        return (
            dict(np.load(io.BytesIO(content))) if name.endswith(".npz") else safetensors.numpy.load(content)
        )

    def checked(self, name: str, attempt: Callable[[], Loaded | None]) -> Loaded:
        """What `attempt` reads of a file. It gives None if that does not match the checksum."""
        with suppress(FileNotFoundError):
            if (found := attempt()) is not None:
                return found
        if self.repair:
            self.repair()
            with suppress(FileNotFoundError):
                if (found := attempt()) is not None:
                    return found
        self.check_unchanged()
        raise BUNDLE.damaged(self.folder, f"{name} does not match its checksum")

    def check_unchanged(self) -> None:
        if not self.folder.is_dir():
            raise DamagedBundleError(f"The bundle {self.folder} was removed while in use.")
        if (self.may_change or self.repair) and BUNDLE.read(self.folder, Manifest) != self.manifest:
            raise DamagedBundleError(f"The bundle {self.folder} was replaced while in use. Start again.")

    def _verify(self, path: Path) -> None:
        self.checked(path.name, lambda: path if record_of(path) == self.manifest.files[path.name] else None)
