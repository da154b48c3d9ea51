from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.checksummed import record_of
from zsl_runtime.bundle.manifest import BUNDLE, TOKEN_TABLE
from zsl_runtime.bundle.stored_table import StoredTable
from zsl_runtime.core.errors import BundleError, DamagedBundleError

RANDOM = np.random.default_rng(0)


def bundle_of(table, tiny):
    np.save(TOKEN_TABLE, table)
    BUNDLE.write(Path(), replace(tiny.manifest, files={TOKEN_TABLE: record_of(Path(TOKEN_TABLE))}))
    return Bundle.open(Path())


@pytest.mark.parametrize(
    ("shape", "dtype"), [((1, 1), np.float32), ((700, 768), np.float16), ((3, 150_001), np.float32)]
)
def test_rows_are_those_of_the_array(tiny, shape, dtype):
    table = RANDOM.standard_normal(shape).astype(dtype)
    indices = np.stack([RANDOM.permutation(len(table)), RANDOM.integers(len(table), size=len(table))])
    rows = StoredTable(bundle_of(table, tiny), TOKEN_TABLE).rows(indices)
    np.testing.assert_array_equal(rows, table[indices].astype(np.float32), strict=True)


def test_a_table_that_changes_gives_its_rows_or_an_error(tiny):
    table = RANDOM.random((400, 768), np.float32)
    bundle = bundle_of(table, tiny)
    stored = StoredTable(bundle, TOKEN_TABLE)
    repaired = StoredTable(replace(bundle, repair=lambda: bundle_of(table, tiny)), TOKEN_TABLE)
    changed = np.vstack([table[:-1], -table[-1]])

    np.save(TOKEN_TABLE, changed)
    with pytest.raises(DamagedBundleError, match=f"{TOKEN_TABLE} does not match"):
        stored.rows([399])
    bundle_of(changed, tiny)
    with pytest.raises(BundleError, match="replaced while in use"):
        stored.rows([399])
    np.testing.assert_array_equal(stored.rows([0]), table[:1])
    np.testing.assert_array_equal(repaired.rows([399]), table[399:])
