"""The benchmark folders of Xian et al. (xlsa17): ready-made features, attributes and the proposed split."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from zsl_runtime.backends.wheels import require_extra
from zsl_runtime.bundle.manifest import ATTRIBUTES
from zsl_runtime.core.arrays import unit_length
from zsl_runtime.core.errors import DataError
from zsl_runtime.encoders.features import Features
from zsl_runtime.labels.label import Label, name_key
from zsl_runtime.labels.table import Table

_FEATURES, _SPLITS = "res101.mat", "att_splits.mat"
# train_loc and val_loc are not used: in some releases they include test images.
TRAINING, TEST = ("trainval_loc",), ("test_seen_loc", "test_unseen_loc")


def xlsa_folder(sources: Sequence[Path]) -> Path | None:
    found = [source for source in sources if (source / _FEATURES).exists() or (source / _SPLITS).exists()]
    if found and len(sources) > 1:
        raise DataError(f"{found[0]} is an xlsa17 folder, which cannot be combined with other data.")
    return found[0] if found else None


def read_xlsa(folder: Path, parts: Sequence[str]) -> tuple[Features, Table]:
    """The images of those parts of the split, and the attributes of every class."""
    splits = _read(folder / _SPLITS, ["att", "allclasses_names", *parts])
    images = _read(folder / _FEATURES, ["features", "labels"])
    # The files count from 1, in narrow unsigned types.
    rows = np.concatenate([splits[part].ravel().astype(np.int64) - 1 for part in parts])
    truth = images["labels"].ravel().astype(np.int64) - 1
    names = [_plain_name(str(np.ravel(name)[0])) for name in splits["allclasses_names"].ravel()]
    if (
        images["features"].shape[1:] != truth.shape
        or splits["att"].shape[1] != len(names)
        or not _all_within(rows, len(truth))
        or not _all_within(truth, len(names))
    ):
        raise DataError(f"{_FEATURES} and {_SPLITS} in {folder} do not belong to the same data set.")
    vectors = unit_length(np.ascontiguousarray(images["features"][:, rows].T, np.float32))
    if not np.isfinite(vectors).all():
        raise DataError(f"{folder / _FEATURES} has features that are all zero or not finite.")
    present, targets = np.unique(truth[rows], return_inverse=True)
    table = Table(
        ATTRIBUTES, str(folder / _SPLITS), list(map(name_key, names)), splits["att"].T.astype(np.float32)
    )
    return Features([Label(names[index], origin=str(folder)) for index in present], vectors, targets), table


def _all_within(indices: np.ndarray[Any, Any], count: int) -> bool:
    return bool(indices.size and indices.min() >= 0 and indices.max() < count)


def _plain_name(name: str) -> str:
    """`002.Laysan_Albatross` and `grizzly+bear`, as people would type them."""
    return re.sub(r"^\d+\.", "", name).replace("+", " ")


def _read(path: Path, keys: list[str]) -> dict[str, Any]:
    require_extra("train", "scipy", purpose="Reading xlsa17 files")
    from scipy.io import loadmat

    if not path.is_file():
        raise DataError(f"{path} is missing. An xlsa17 folder needs {_FEATURES} and {_SPLITS}.")
    try:
        content: dict[str, Any] = loadmat(path, variable_names=keys)
    except Exception as error:  # SciPy raises many kinds on a damaged file
        raise DataError(f"Cannot read {path}: {error}") from error
    if missing := [key for key in keys if key not in content]:
        raise DataError(f"{path} has no {missing[0]}.")
    return content
