"""What every worker of a job is told, and the record by which a restart knows the same job."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from pathlib import Path

from zsl_edge.api.bundles import PRETRAINED, Pretrained, choose_bundle, revision_of
from zsl_edge.data.photos import find_labelled_photos
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.checksummed import record_of
from zsl_runtime.bundle.manifest import BUNDLE
from zsl_runtime.cache.file_content import FileVersion
from zsl_runtime.labels.gather import gather_labels
from zsl_runtime.labels.label import Label
from zsl_runtime.pipeline.options import Options

VERSION = "version"


@dataclass(frozen=True)
class Settings:
    options: Options  # with each path as a `Path`
    folder: str  # the driver's working folder, which paths start from

    @classmethod
    def gather(cls, options: Options) -> "Settings":
        """Labels travel with the job. Other files must be at the same path on every node."""
        lines = [line for label in gather_labels(options.labels, options.classes) for line in label.lines]
        options = replace(options, labels=lines or None, classes=None)
        if isinstance(choice := choose_bundle(options.bundle, options.encoder), Path):
            return cls(replace(options, bundle=choice), os.getcwd())
        encoder = None if choice == Pretrained() else choice.encoder
        return cls(replace(options, bundle=PRETRAINED, encoder=encoder), os.getcwd())

    @property
    def bundle(self) -> Bundle | None:
        """None for a pretrained model, which each node converts for itself."""
        return Bundle.open(self.options.bundle) if isinstance(self.options.bundle, Path) else None

    def on(self, device: str) -> "Settings":
        return replace(self, options=replace(self.options, device=device))

    def record(self) -> dict[str, str]:
        """This version of zsl-edge, and a digest of each option that rows depend on.

        Files count by their content, as this node sees it.
        """
        options = self.options.keywords(Options)
        if bundle := self.bundle:
            options["bundle"] = bundle.folder / BUNDLE.record_name
        if encoder := options["encoder"]:
            revision = revision_of(Pretrained(encoder))
            options["encoder"] = [encoder, revision] if revision else _files_in(Path(encoder))
        if examples := options["examples"]:
            tags = [Label(line.partition("\t")[0]) for line in options["labels"] or ()]
            options["examples"] = _examples_in(examples, tags if self.options.multi_label else None)
        return {VERSION: metadata.version("zsl-edge")} | {
            name: hashlib.sha256(json.dumps(value, default=_content).encode()).hexdigest()[:16]
            for name, value in options.items()
            if name != "cache" and value is not None
        }


def differences(record: Mapping[str, str], other: Mapping[str, str]) -> str:
    """Their names, in words; empty if there are none."""
    names = sorted(name for name in {*record, *other} if record.get(name) != other.get(name))
    return ", ".join(name.replace("_", "-") for name in names)


def _examples_in(source: Path, tags: list[Label] | None) -> list[list[object]]:
    """Each example's class, content and place. A table would look the same after its photos changed."""
    version_of = cache(FileVersion.of)  # a video may give many frames
    return [
        [
            photo.label.name,
            (version := version_of(photo.path)) and version.digest,
            photo.time,
            photo.region,
            photo.box,
        ]
        for photo in find_labelled_photos([source], skip_empty=True, tags=tags)
    ]


def _files_in(folder: Path) -> list[Path]:
    return sorted(filter(Path.is_file, folder.iterdir()))


def _content(path: Path) -> str:
    return record_of(path).sha256
