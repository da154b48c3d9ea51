"""Rows as JSON Lines or CSV. Users' text stays text in both."""

import codecs
import csv
import json
import re
from collections.abc import Callable, Sequence
from dataclasses import fields
from typing import TextIO

import msgspec

from zsl_runtime.pipeline.rows import Row

RowWriter = Callable[[Row], object]

COLUMNS = [field.name for field in fields(Row)]

# Terminal controls, line breaks and the undecodable bytes of file names, which json leaves raw.
_UNSAFE_IN_JSON = re.compile("[\x7f-\x9f\u2028\u2029\ud800-\udfff]")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r")


def jsonl_writer(stream: TextIO) -> RowWriter:
    return lambda row: stream.write(_to_json(row) + "\n")


def csv_writer(stream: TextIO, columns: Sequence[str] = COLUMNS) -> Callable[[object], object]:
    """It takes rows, or any other records that have these fields."""
    table = csv.writer(stream)
    if stream.tell() <= len(codecs.BOM_UTF8):  # a file that is added to has its header
        table.writerow(columns)
    return lambda row: table.writerow([_to_cell(vars(row).get(name)) for name in columns])


WRITERS = {".csv": csv_writer, ".jsonl": jsonl_writer}


def _to_json(value: object) -> str:
    try:  # four times as quick as `json`, which counts at a GPU's rate
        text = msgspec.json.format(msgspec.json.encode(value, enc_hook=float), indent=0).decode()
    except UnicodeEncodeError:  # a file's name that is not UTF-8
        text = json.dumps(value, ensure_ascii=False, default=vars)
    return text if text.isprintable() else _UNSAFE_IN_JSON.sub(lambda match: f"\\u{ord(match[0]):04x}", text)


def _to_cell(value: object) -> object:
    if isinstance(value, tuple):
        return _to_json(value)
    if isinstance(value, str):
        text = value.encode(errors="backslashreplace").decode()
        return f"'{text}" if text.startswith(_FORMULA_STARTS) else text
    return value
