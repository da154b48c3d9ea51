"""Looks labels up in tables of attributes or word vectors: the user's file first, then the bundle's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import ATTRIBUTES, TABLE_FILES, WORD_VECTORS, HeadRecipe
from zsl_runtime.core.arrays import Floats, unit_length
from zsl_runtime.core.errors import DataError
from zsl_runtime.labels.attributes import read_attributes
from zsl_runtime.labels.label import Label, name_key, split_at_hyphens
from zsl_runtime.labels.table import Table
from zsl_runtime.labels.word_vectors import label_vector, phrase_of, read_word_vectors

_OPTIONS = {ATTRIBUTES: "`attributes`", WORD_VECTORS: "`word_vectors`"}


def table_paths(attributes: Path | None, word_vectors: Path | None) -> dict[str, Path]:
    return {kind: path for kind, path in ((ATTRIBUTES, attributes), (WORD_VECTORS, word_vectors)) if path}


def read_table(kind: str, path: Path, labels: Sequence[Label], columns: Sequence[str] = ()) -> Table:
    return read_attributes(path, columns) if kind == ATTRIBUTES else read_word_vectors(path, labels)


def describe(labels: Sequence[Label], tables: Sequence[Table]) -> Floats:
    """(labels, size), each from the first of the tables that has it."""
    found = [
        next((row for table in tables if (row := _look_up(label, table)) is not None), None)
        for label in labels
    ]
    if missing := [label for label, row in zip(labels, found, strict=True) if row is None]:
        others = f", nor for {len(missing) - 1} more" if len(missing) > 1 else ""
        raise missing[0].error(
            f"has no description: {_lack(missing[0], tables)}{others}. {_advice(missing[0], tables[0])}"
        )
    return np.stack([row for row in found if row is not None])


def bundle_tables(
    bundle: Bundle, recipe: HeadRecipe, paths: Mapping[str, Path], labels: Sequence[Label]
) -> dict[str, list[Table]]:
    """For each kind of table that the head reads, those to look in."""
    for kind in paths.keys() - recipe.inputs:
        raise DataError(f"{bundle.folder} was not trained with {_OPTIONS[kind]}, so it cannot use them.")
    tables = {}
    for kind in filter(TABLE_FILES.__contains__, recipe.inputs):
        stored = bundle.load(TABLE_FILES[kind], partial(Table.load, kind))
        keys = list(map(split_at_hyphens, stored.keys))  # earlier versions left some hyphens in
        tables[kind] = [trained := replace(stored, source=str(bundle.folder), keys=keys)]
        if kind in paths:
            given = read_table(kind, paths[kind], labels, trained.columns or ())
            tables[kind].insert(0, _aligned(given, trained))
    return tables


def _look_up(label: Label, table: Table) -> Floats | None:
    return table.rows.get(label.key) if table.kind == ATTRIBUTES else label_vector(label, table)


def _lack(label: Label, tables: Sequence[Table]) -> str:
    sources = " or ".join(table.source for table in tables)
    if tables[0].kind == ATTRIBUTES:
        return f"there is no row of attributes for it in {sources}"
    unknown = [word for word in phrase_of(label).split() if word not in tables[0].rows]
    return f'there is no word vector for "{(unknown or [phrase_of(label)])[0]}" in {sources}'


def _advice(label: Label, table: Table) -> str:
    if table.kind == WORD_VECTORS:
        return "Give a file that has it with `word_vectors`, or use other words: label<TAB>description"
    if label.key in map(name_key, table.columns or ()):
        return "The table has a class in each column; it needs a class in each row."
    return "Give a table that has it with `attributes`."


def _aligned(table: Table, trained: Table) -> Table:
    """`table` in the columns that the head was trained on."""
    wanted, given = ([name_key(column) for column in each.columns or ()] for each in (trained, table))
    if wanted and given and wanted != given:
        for key, column in zip(wanted, trained.columns or (), strict=True):
            if given.count(key) != 1:
                raise DataError(f'{table.source} needs exactly one column "{column}", as in training.')
        return replace(table, values=table.values[:, [given.index(key) for key in wanted]])
    if (size := table.values.shape[1]) != trained.values.shape[1]:
        raise DataError(
            f"{table.source} has {size} numbers a row, but training used {trained.values.shape[1]}."
        )
    if table.kind == WORD_VECTORS and (shared := list(table.rows.keys() & trained.rows.keys())):
        ours, theirs = (
            unit_length(np.stack([each.rows[word] for word in shared])) for each in (table, trained)
        )
        if np.nanmean(np.sum(ours * theirs, axis=1)) < 0.9:
            raise DataError(f"{table.source} holds other word vectors than those used in training.")
    return table
