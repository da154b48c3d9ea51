"""Tells which of a run's inputs are new to its job, and which have changed since they were listed."""

import json
import sqlite3
from collections.abc import Iterator

from zsl_edge.cluster.inputs import Input


class Inventory:
    """In a nameless database on disk, since the names of millions of inputs would not fit in memory."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript(
            "CREATE TABLE inputs (identity BLOB PRIMARY KEY, part INTEGER, stamp TEXT) WITHOUT ROWID;"
            "CREATE TABLE changed (part INTEGER, identity BLOB, input TEXT, UNIQUE (part, identity));"
        )

    def add(self, item: Input, part: int | None = None) -> bool:
        """Whether it is new. If it is in a part under another stamp, it is noted as changed."""
        identity, run = item.identity.encode(errors="surrogatepass"), self._database.execute
        if run("INSERT OR IGNORE INTO inputs VALUES (?, ?, ?)", (identity, part, item.stamp)).rowcount:
            return True
        run(
            "INSERT OR IGNORE INTO changed SELECT part, identity, ? FROM inputs "
            "WHERE identity = ? AND part IS NOT NULL AND stamp IS NOT ?",
            (json.dumps(item), identity, item.stamp),
        )
        return False

    def changed(self) -> Iterator[tuple[int, dict[str, Input]]]:
        """Each part that has changed inputs, and those by identity, as they are now."""
        run = self._database.execute
        for (part,) in run("SELECT DISTINCT part FROM changed ORDER BY part").fetchall():
            rows = run("SELECT input FROM changed WHERE part = ?", (part,))
            items = (Input(*json.loads(fields)) for (fields,) in rows)
            yield part, {item.identity: item for item in items}

    def close(self) -> None:
        self._database.close()
