"""A job's output folder, which is all of its state.

Each input is written down in one numbered list before any worker sees it, and list N becomes part N, whole
or not at all. So work that is done twice, after a crash or by a worker thought dead, only replaces a part.
An input that has changed leaves its part and its list, in that order, before it joins a new list.
"""

import json
import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager, suppress
from itertools import chain
from typing import Any

import pyarrow as pa
from filelock import FileLock, Timeout
from pyarrow import fs

from zsl_edge.cluster.inputs import Input, Inventory
from zsl_edge.cluster.lease import leased
from zsl_edge.cluster.parts import Outcomes, outcomes_of, to_parquet, without_sources
from zsl_edge.cluster.settings import VERSION, differences
from zsl_edge.cluster.storage import Location
from zsl_runtime.core.errors import ZslError
from zsl_runtime.core.parallel import map_in_order
from zsl_runtime.media.formats import has_video_ending
from zsl_runtime.media.video.addresses import public_uri
from zsl_runtime.pipeline.rows import Row

_STATE = "_job"  # readers of Parquet pass over a name that starts so
# Parts grow with the job: a small one still spreads over the workers, and a large one has few files.
_SMALLEST_PART, _LARGEST_PART, _SHARE_OF_EARLIER_PARTS = 16, 4096, 1 / 16
_PHOTOS_A_VIDEO = 256
_READING_THREADS = 16
_PARTS_SAMPLED = 100


class Job:
    def __init__(self, output: str) -> None:
        self.name, self._folder = public_uri(output), Location.of(output)
        self._state = self._folder / _STATE

    def check_folder(self) -> None:
        kind = self._folder.info().type
        if kind == fs.FileType.File or self._folder.path.lower().endswith((".csv", ".jsonl")):
            raise ZslError(
                f"With --ray, --output names a folder for Parquet parts, not a file like {self.name}."
            )
        names = [name for name in self._folder.names() if not name.startswith(".")]
        if names and names != [_STATE] and self.record() is None:
            raise ZslError(f"{self.name} holds other files than a job's. Choose a new or empty folder.")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keeps a second driver out."""
        self._state.make_folder()
        with ExitStack() as held:
            is_locked = False
            try:
                if self._state.is_local:
                    with suppress(NotImplementedError):
                        held.enter_context(FileLock((self._state / "lock").path, timeout=0))
                        is_locked = True
                if not is_locked:
                    held.enter_context(leased(self._state))
            except Timeout:
                raise ZslError(f"Another run is writing {self.name}.") from None
            yield

    def record(self) -> dict[str, str] | None:
        """The version and the digests of the settings that it was started with."""
        file = self._state / "settings.json"
        return dict(self._read_json(file)) if file.exists() else None

    def check_settings(self, record: Mapping[str, str]) -> None:
        """A job with no part yet may change, since its first try may have failed on a slip in the labels."""
        earlier = self.record() or {}
        if not (changed := differences(record, earlier)) or not self.finished():
            return
        if earlier.get(VERSION) != record[VERSION]:
            raise ZslError(
                f"{self.name} was begun by zsl-edge {earlier.get(VERSION, 'before 0.3.0')}, so this one, "
                f"{record[VERSION]}, cannot go on with it. Its rows are untouched. "
                "Finish it with that version, or choose another --output."
            )
        raise ZslError(
            f"{self.name} holds rows that were made with other settings. These differ: {changed}. "
            "Run it as before, or choose another --output."
        )

    def begin(self, record: Mapping[str, str]) -> None:
        self.check_settings(record)
        if not self.finished():
            for number in self.planned():
                self._list(number).delete()
        (self._state / "settings.json").write(json.dumps(record, indent=2).encode())

    def plan(self, inputs: Iterable[Input], advance: Callable[[], None]) -> None:
        """Adds lists for the inputs that are in none yet, or have changed."""
        earlier = self.planned()
        if orphans := set(self.finished()) - set(earlier):  # their inputs would get a second row
            raise ZslError(
                f"{self._part(min(orphans)).path} has lost its list of inputs. Delete it and run again."
            )
        with closing(Inventory()) as inventory:
            lists = zip(earlier, map_in_order(self.inputs_of, earlier, _READING_THREADS), strict=True)
            known = sum(inventory.add(item, number) for number, listed in lists for item in listed)
            to_do = chain(filter(inventory.add, inputs), self._take_out_changed(inventory))
            for number, part in enumerate(_in_parts(to_do, known, advance), max(earlier, default=-1) + 1):
                self._list(number).write(json.dumps(part).encode())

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
        return [first.path for first, *_ in lists if first.root is None and os.path.exists(first.path)]

    def write_part(self, number: int, rows: Iterable[Row]) -> None:
        self._part(number).write(to_parquet(rows))

    def outcomes(self) -> Outcomes:
        """Of all its rows, as read back."""

        def read(number: int) -> Outcomes:
            with self._opened_part(number) as part:
                return outcomes_of(part)

        total: Outcomes = Counter()
        for outcomes in map_in_order(read, self.finished(), _READING_THREADS):
            total.update(outcomes)
        return total

    def _take_out_changed(self, inventory: Inventory) -> Iterator[Input]:
        """Gives the inputs that have changed, which need a new list. The other rows of their parts stay."""
        for number, changed in inventory.changed():
            listed = self.inputs_of(number)
            kept = [item for item in listed if item.identity not in changed]
            stale = [item for item in listed if item.identity in changed]
            is_finished = self._part(number).exists()
            if kept:
                if is_finished:
                    with self._opened_part(number) as part:
                        self._part(number).write(without_sources(part, (item.source for item in stale)))
                self._list(number).write(json.dumps(kept).encode())
            else:
                if is_finished:
                    self._part(number).delete()
                self._list(number).delete()
            yield from (changed[item.identity] for item in stale)

    @contextmanager
    def _opened_part(self, number: int) -> Iterator[bytes]:
        try:
            yield self._part(number).read()
        except pa.ArrowException:
            raise ZslError(f"{self._part(number).path} is damaged. Delete it and run again.") from None

    def _list(self, number: int) -> Location:
        return self._state / f"inputs-{number:06}.json"

    def _part(self, number: int) -> Location:
        return self._folder / f"part-{number:06}.parquet"

    def _read_json(self, file: Location) -> Any:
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


def _numbers(folder: Location, pattern: str) -> list[int]:
    return sorted(int(match[1]) for name in folder.names() if (match := re.fullmatch(pattern, name)))
