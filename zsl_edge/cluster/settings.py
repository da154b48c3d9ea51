"""What every worker of a job is told, and the record by which a restart knows the same job."""

import hashlib
import json
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

from zsl_edge.data.photos import find_labelled_photos
from zsl_edge.loading import PRETRAINED, Pretrained, choose_bundle, revision_of
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.checksummed import record_of
from zsl_runtime.bundle.manifest import BUNDLE
from zsl_runtime.cache.file_content import FileVersion
from zsl_runtime.labels.gather import gather_labels
from zsl_runtime.labels.label import Label

VERSION = "version"
_CHANGE_NO_ROW = ("cache", "preload")


@dataclass(frozen=True)
class Settings:
    classifier: Mapping[str, Any]  # the keyword arguments of `Classifier`, with each path as a `Path`
    run_options: Mapping[str, Any]  # those of its `classify`
    folder: str  # the driver's working folder, which paths start from

    @classmethod
    def gather(cls, classifier: Mapping[str, Any], run_options: Mapping[str, Any]) -> "Settings":
        """Labels travel with the job. Other files must be at the same path on every node."""
        options = dict(classifier)
        labels = gather_labels(options.pop("labels", None), options.pop("classes", None))
        options["labels"] = [label.line for label in labels] or None
        choice = choose_bundle(options.get("bundle"), options.get("encoder"))
        if isinstance(choice, Path):
            options["bundle"] = choice
        else:
            options |= {"bundle": PRETRAINED, "encoder": None if choice == Pretrained() else choice.encoder}
        return cls(options, run_options, os.getcwd())

    @property
    def bundle(self) -> Bundle | None:
        """None for a pretrained model, which each node converts for itself."""
        choice = self.classifier["bundle"]
        return None if choice == PRETRAINED else Bundle.open(choice)

    def on(self, device: str) -> "Settings":
        return replace(self, classifier={**self.classifier, "device": device})

    def record(self) -> dict[str, str]:
        """This version of zsl-edge, and a digest of each option that rows depend on.

        Files count by their content, as this node sees it.
        """
        options = {**self.classifier, **self.run_options}
        if bundle := self.bundle:
            options["bundle"] = bundle.folder / BUNDLE.record_name
        if encoder := options.get("encoder"):
            revision = revision_of(Pretrained(encoder))
            options["encoder"] = [encoder, revision] if revision else _files_in(Path(encoder))
        if options.get("examples"):
            tags = [Label(line.partition("\t")[0]) for line in options["labels"] or ()]
            options["examples"] = _examples_in(
                options["examples"], tags if options.get("multi_label") else None
            )
        return {VERSION: metadata.version("zsl-edge")} | {
            name: hashlib.sha256(json.dumps(value, default=_content).encode()).hexdigest()[:16]
            for name, value in options.items()
            if name not in _CHANGE_NO_ROW and value is not None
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
