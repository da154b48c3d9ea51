"""A folder's entries by name, in memory that does not grow with their number."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain, islice

_MOST_SORTED_IN_MEMORY = 20_000


def sorted_entries(folder: str) -> Iterator[tuple[str, bool]]:
    """The path of each, and whether it is a folder. Raises `OSError` at once if it cannot be listed."""
    prefix = os.path.join(folder, "")
    return ((prefix + name, is_folder) for name, is_folder in _sorted_names(folder))


def _sorted_names(folder: str) -> Iterable[tuple[str, bool]]:
    entries = _names(folder)
    first = list(islice(entries, _MOST_SORTED_IN_MEMORY))
    if len(first) < _MOST_SORTED_IN_MEMORY:
        return sorted(first)
    try:
        return _sorted_on_disk(chain(first, entries))
    except sqlite3.Error:  # no room for temporary files
        return sorted(_names(folder))


def _names(folder: str) -> Iterator[tuple[str, bool]]:
    with os.scandir(folder) as entries:
        for entry in entries:
            is_folder = False
            with suppress(OSError):  # a link that loops
                is_folder = entry.is_dir() and os.path.isdir(entry.path)  # not if it cannot be reached
            yield entry.name, is_folder


def _sorted_on_disk(entries: Iterable[tuple[str, bool]]) -> Iterator[tuple[str, bool]]:
    """In a nameless database, which not even a kill leaves behind. UTF-8 sorts as Python's strings do."""
    database = sqlite3.connect("", check_same_thread=False)
    database.execute("CREATE TABLE entries (name BLOB, is_folder)")
    encoded = ((name.encode(errors="surrogatepass"), is_folder) for name, is_folder in entries)
    database.executemany("INSERT INTO entries VALUES (?, ?)", encoded)
    rows = database.execute("SELECT * FROM entries ORDER BY name")

    def decoded() -> Iterator[tuple[str, bool]]:
        with closing(database):
            for name, is_folder in rows:
                yield name.decode(errors="surrogatepass"), bool(is_folder)

    return decoded()
