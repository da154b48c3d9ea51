"""Rows as Parquet."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import is_dataclass

import pyarrow as pa
from pyarrow import parquet

from zsl_runtime.pipeline.rows import Row, outcomes_of_row

_TEXT, _NUMBER = pa.string(), pa.float64()
_BOX = pa.list_(_NUMBER)
SCHEMA = pa.schema(
    {
        "source": _TEXT,
        "time": _NUMBER,
        "end": _NUMBER,
        "captured": _TEXT,
        "status": _TEXT,
        "label": _TEXT,
        "score": _NUMBER,
        "fit": _NUMBER,
        "novelty": _NUMBER,
        "top": pa.list_(pa.struct({"label": _TEXT, "score": _NUMBER})),
        "error": _TEXT,
        "taken": _TEXT,
        "region": _TEXT,
        "box": _BOX,
        "tags": pa.list_(pa.struct({"label": _TEXT, "fit": _NUMBER, "box": _BOX})),
        "snapshot": _TEXT,
        "reason": _TEXT,
        "sequence": _TEXT,
    }
)

Outcomes = Counter[tuple[str, str | None]]  # by status, and label or reason


def to_parquet(rows: Iterable[Row]) -> bytes:
    records = [{name: _to_cell(value) for name, value in vars(row).items()} for row in rows]
    return _to_bytes(pa.Table.from_pylist(records, SCHEMA))


def without_sources(part: bytes, sources: Iterable[str]) -> bytes:
    table, dropped = parquet.ParquetFile(pa.BufferReader(part)).read(), set(map(_to_cell, sources))
    is_kept = [source not in dropped for source in table["source"].to_pylist()]
    return _to_bytes(table.filter(pa.array(is_kept, pa.bool_())))


def outcomes_of(part: bytes) -> Outcomes:
    columns = ["status", "label", "reason", "tags"]
    table = parquet.ParquetFile(pa.BufferReader(part)).read(columns, use_threads=False)
    return Counter(
        outcome
        for row in table.to_pylist()
        for outcome in outcomes_of_row(
            row["status"], row["label"], row["reason"], (t["label"] for t in row["tags"] or ())
        )
    )


def _to_bytes(table: pa.Table) -> bytes:
    buffer = pa.BufferOutputStream()
    parquet.write_table(table, buffer, compression="zstd")
    return bytes(buffer.getvalue())


def _to_cell(value: object) -> object:
    if isinstance(value, tuple):
        return [vars(item) if is_dataclass(item) else item for item in value]
    # Parquet's text must be UTF-8, which a file's name need not be.
    return value.encode(errors="backslashreplace").decode() if isinstance(value, str) else value
