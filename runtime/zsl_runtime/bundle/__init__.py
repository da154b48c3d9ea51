"""An opened bundle."""

from dataclasses import dataclass
from pathlib import Path

from zsl_runtime.bundle.manifest import BUNDLE, Manifest, weights_of
from zsl_runtime.cache.folder import cache_folder


@dataclass(frozen=True)
class Bundle:
    folder: Path
    manifest: Manifest

    @classmethod
    def open(cls, folder: Path) -> "Bundle":
        return cls(folder, BUNDLE.read(folder, Manifest))

    @property
    def is_cached(self) -> bool:
        """Whether it was converted into the user's cache, and not exported."""
        return self.folder.is_relative_to(cache_folder())

    def verified(self, name: str) -> Path:
        """The path of one of the bundle's files, after checking its content."""
        return BUNDLE.verified(self.folder / name, self.manifest.files)

    def verified_graph(self, name: str) -> Path:
        if weights_of(name) in self.manifest.files:
            self.verified(weights_of(name))
        return self.verified(name)
