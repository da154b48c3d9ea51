"""The actor: it takes the number of a list of inputs, and writes that part."""

import os
import platform
import tempfile
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

from zsl_edge.api.classifier import Classifier
from zsl_edge.cluster.inputs import Input, on_this_disk
from zsl_edge.cluster.job import Job
from zsl_edge.cluster.settings import Settings, differences
from zsl_runtime.core.errors import ZslError, cause_of
from zsl_runtime.core.parallel import limit_cores
from zsl_runtime.pipeline.options import LabelOptions, ModelOptions, RunOptions, SourceOptions
from zsl_runtime.pipeline.rows import Row, error_row


@dataclass(frozen=True)
class WorkerConfig:
    output: str
    settings: Settings
    record: Mapping[str, str]
    shared: Sequence[str]  # local paths that the driver sees
    environment: Mapping[str, str]


class PartResult(NamedTuple):
    """Of one part."""

    images: int = 0
    description: str = ""
    labels: int = 0
    fault: str = ""


class Worker:
    """Faults go back as text: raised, they would reach the user inside Ray's tracebacks."""

    def __init__(self, config: WorkerConfig, cores: int) -> None:
        self._config = config
        os.environ.update(config.environment)
        limit_cores(cores)

    def __call__(self, batch: Mapping[str, Any]) -> dict[str, list[Any]]:
        (number,) = batch["part"]
        try:
            images = self._write_part(int(number))
            result = PartResult(images, self._classifier.description, len(self._classifier.labels))
        except (ZslError, OSError) as error:
            place = f"{error.filename}: " if isinstance(error, OSError) and error.filename else ""
            fault = f"On {platform.node()}: {place}{cause_of(error)}"
            result = PartResult(fault=fault.encode(errors="backslashreplace").decode())
        return {name: [value] for name, value in result._asdict().items()}

    @cached_property
    def _job(self) -> Job:
        return Job(self._config.output)

    @cached_property
    def _classifier(self) -> Classifier:
        config = self._config
        _check_shared(config.shared, os.path.exists)
        with suppress(OSError):  # a job that names no local file does not need it
            os.chdir(config.settings.folder)
        classifier = Classifier(**config.settings.options.keywords(LabelOptions, ModelOptions), preload=False)
        if changed := differences(config.settings.record(), config.record):
            raise ZslError(f"These differ from what the job was started with: {changed}.")
        return classifier

    @cached_property
    def _run_options(self) -> RunOptions:
        """With the detector's file read, once for all parts."""
        return self._config.settings.options.opened()

    def _write_part(self, number: int) -> int:
        """Gives the number of photos and frames."""
        if self._job.record() is None:
            raise ZslError(f"There is no job in {self._job.name}. Every node needs it at the same path.")
        inputs, before = self._job.inputs_of(number), self._classifier.classified
        rows = list(self._rows(inputs))
        if any(row.error for row in rows):  # a file may have been deleted since, but not its whole share
            _check_shared(map(os.path.dirname, self._config.shared), _has_entries)
        if (self._job.record(), self._job.inputs_of(number)) != (self._config.record, inputs):
            raise ZslError(f"Another run has taken over {self._job.name}.")
        self._job.write_part(number, rows)
        return self._classifier.classified - before

    def _rows(self, inputs: Sequence[Input]) -> Iterator[Row]:
        """In the inputs' order, and under their names. A downloaded file goes once it has been passed."""
        waiting, detections = deque[Input](), self._run_options.boxes

        def paths(local: Iterator[Input]) -> Iterator[str]:
            for item in local:
                if item.error is None and os.path.isdir(item.path):  # it would be walked
                    item = item._replace(error="not a regular file")
                waiting.append(item)
                if item.error is None:
                    if detections:
                        detections.sources[item.path] = item.source
                    yield item.path

        def pass_over(until: str | None) -> Iterator[Row]:
            while waiting and (waiting[0].error or waiting[0].path != until):
                if (item := waiting.popleft()).error:
                    yield error_row(item.source, item.error)
                elif item.root:
                    os.remove(item.path)

        with (
            tempfile.TemporaryDirectory(prefix="zsl-edge-") as scratch,
            closing(on_this_disk(inputs, scratch)) as local,
        ):
            for row in self._classifier.classify(paths(local), **self._run_options.keywords(SourceOptions)):
                yield from pass_over(row.source)
                yield replace(row, source=waiting[0].source)
            yield from pass_over(None)


def _check_shared(paths: Iterable[str], is_there: Callable[[str], bool]) -> None:
    """Else each photo there would get an error row, which a restart would keep."""
    for path in paths:
        if not is_there(path):
            raise ZslError(f"There is nothing at {path}. Every node needs it at the same path.")


def _has_entries(folder: str) -> bool:
    """A share that is not mounted looks like an empty folder."""
    try:
        with os.scandir(folder) as entries:
            return any(entries)
    except OSError as error:
        return isinstance(error, PermissionError)
