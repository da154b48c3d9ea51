"""A job's output folder, which is all of its state.

Each input is written down in one numbered list before any worker sees it, and list N becomes part N, whole
or not at all. So work that is done twice, after a crash or by a worker thought dead, only replaces a part.
"""

import json
import os
import re
import sqlite3
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import pyarrow as pa
from filelock import FileLock, Timeout
from pyarrow import fs

from zsl_edge.cluster.inputs import Input
from zsl_edge.cluster.parts import Outcomes, outcomes_of, to_parquet
from zsl_edge.cluster.settings import differences
from zsl_edge.cluster.storage import Place, without_options
from zsl_runtime.core.errors import ZslError
from zsl_runtime.core.parallel import map_in_order
from zsl_runtime.media.formats import has_video_ending
from zsl_runtime.pipeline.rows import Row

_STATE = "_job"  # readers of Parquet pass over a name that starts so
# Parts grow with the job: a small one still spreads over the workers, and a large one has few files.
_SMALLEST_PART, _LARGEST_PART, _SHARE_OF_EARLIER_PARTS = 16, 4096, 1 / 16
_PHOTOS_A_VIDEO = 256
_READING_THREADS = 16
_PARTS_SAMPLED = 100


class Job:
    def __init__(self, output: str) -> None:
        self.name, self._folder = without_options(output), Place.of(output)
        self._state = self._folder / _STATE

    def check_folder(self) -> None:
        kind = self._folder.kind()
        if kind == fs.FileType.File or self._folder.path.lower().endswith((".csv", ".jsonl")):
            raise ZslError(
                f"With --ray, --output names a folder for Parquet parts, not a file like {self.name}."
            )
        names = [name for name in self._folder.names() if not name.startswith(".")]
        if names and names != [_STATE] and self.record() is None:
            raise ZslError(f"{self.name} holds other files than a job's. Choose a new or empty folder.")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keeps a second driver out, where the file system has locks."""
        self._state.make_folder()
        with ExitStack() as held:
            if self._state.is_local:
                try:
                    held.enter_context(FileLock((self._state / "lock").path, timeout=0))
                except Timeout:
                    raise ZslError(f"Another run is writing {self.name}.") from None
                except NotImplementedError:
                    pass
            yield

    def record(self) -> dict[str, str] | None:
        """The digests of the settings that it was started with."""
        file = self._state / "settings.json"
        return dict(self._read_json(file)) if file.exists() else None

    def check_settings(self, record: Mapping[str, str]) -> None:
        """A job with no part yet may change, since its first try may have failed on a slip in the labels."""
        if (changed := differences(record, self.record() or {})) and self.finished():
            raise ZslError(
                f"{self.name} holds rows that were made with other settings. These differ: {changed}. "
                "Run it as before, or choose another --output."
            )

    def begin(self, record: Mapping[str, str]) -> None:
        self.check_settings(record)
        if not self.finished():
            for number in self.planned():
                self._state.system.delete_file(self._list(number).path)
        (self._state / "settings.json").write(json.dumps(record, indent=2).encode())

    def plan(self, inputs: Iterable[Input], advance: Callable[[], None]) -> None:
        """Adds lists for the inputs that are in none yet."""
        earlier = self.planned()
        if orphans := set(self.finished()) - set(earlier):  # their inputs would get a second row
            raise ZslError(
                f"{self._part(min(orphans)).path} has lost its list of inputs. Delete it and run again."
            )
        number, count = max(earlier, default=-1) + 1, 0
        # A nameless database on disk, since the names of millions of inputs would not fit in memory.
        with closing(sqlite3.connect("")) as seen:
            seen.execute("CREATE TABLE inputs (identity BLOB PRIMARY KEY) WITHOUT ROWID")

            def is_new(item: Input) -> bool:
                identity = item.identity.encode(errors="surrogatepass")
                return bool(seen.execute("INSERT OR IGNORE INTO inputs VALUES (?)", (identity,)).rowcount)

            for listed in map_in_order(self.inputs_of, earlier, _READING_THREADS):
                count += sum(map(is_new, listed))
            for part in _in_parts(filter(is_new, inputs), count, advance):
                self._list(number).write(json.dumps(part).encode())
                number += 1

    def planned(self) -> list[int]:
        return _numbers(self._state, r"inputs-(\d+)\.json")

    def finished(self) -> list[int]:
        return _numbers(self._folder, r"part-(\d+)\.parquet")

    def unfinished(self) -> list[int]:
        return sorted(set(self.planned()) - set(self.finished()))

    def inputs_of(self, number: int) -> list[Input]:
        return [Input(*fields) for fields in self._read_json(self._list(number))]

    def sample_paths(self) -> list[str]:
        """Of unfinished inputs that are here, by which a worker knows whether it sees their folders."""
        parts = self.unfinished()
        lists = map_in_order(self.inputs_of, parts[:: len(parts) // _PARTS_SAMPLED + 1], _READING_THREADS)
        return [own[0].path for own in lists if own[0].root is None and os.path.exists(own[0].path)]

    def write_part(self, number: int, rows: Iterable[Row]) -> None:
        self._part(number).write(to_parquet(rows))

    def outcomes(self) -> Outcomes:
        """Of all its rows, as read back."""

        def read(number: int) -> Outcomes:
            try:
                return outcomes_of(self._part(number).read())
            except pa.ArrowException:
                raise ZslError(f"{self._part(number).path} is damaged. Delete it and run again.") from None

        total: Outcomes = Counter()
        for own in map_in_order(read, self.finished(), _READING_THREADS):
            total.update(own)
        return total

    def _list(self, number: int) -> Place:
        return self._state / f"inputs-{number:06}.json"

    def _part(self, number: int) -> Place:
        return self._folder / f"part-{number:06}.parquet"

    def _read_json(self, file: Place) -> Any:
        try:
            return json.loads(file.read())
        except ValueError:
            raise ZslError(
                f"{file.path} is damaged, so the job cannot go on. Choose another --output."
            ) from None


def _in_parts(inputs: Iterable[Input], earlier: int, advance: Callable[[], None]) -> Iterator[list[Input]]:
    part: list[Input] = []
    weight = 0
    for item in inputs:
        part.append(item)
        advance()
        weight += _PHOTOS_A_VIDEO if has_video_ending(item.source) else 1
        if weight >= min(max(_SMALLEST_PART, earlier * _SHARE_OF_EARLIER_PARTS), _LARGEST_PART):
            yield part
            part, weight, earlier = [], 0, earlier + len(part)
    if part:
        yield part


def _numbers(folder: Place, pattern: str) -> list[int]:
    return sorted(int(match[1]) for name in folder.names() if (match := re.fullmatch(pattern, name)))
