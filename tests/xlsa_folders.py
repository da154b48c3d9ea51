"""A generated benchmark in the xlsa17 format: 25 seen classes and 5 unseen ones."""

import numpy as np
from scipy.io import savemat


def write_xlsa(folder):
    """Laid out like the real files: counted from 1, narrow integers, one column an image, names in cells."""
    random = np.random.default_rng(0)
    attributes, truth = random.random((8, 30)), random.permutation(np.arange(30).repeat(20))
    features = random.random((64, 8)) @ attributes[:, truth] + 0.03 * random.random((64, 600))
    seen, unseen = np.flatnonzero(truth < 25), np.flatnonzero(truth >= 25)
    parts = {"trainval_loc": seen[100:], "test_seen_loc": seen[:100], "test_unseen_loc": unseen}
    names = np.array([[f"{number + 1:03}.Kind_of+bird{number}"] for number in range(30)], object)
    folder.mkdir()
    savemat(folder / "res101.mat", {"features": features, "labels": (truth[:, None] + 1).astype(np.uint8)})
    locations = {key: (rows[:, None] + 1).astype(np.uint16) for key, rows in parts.items()}
    savemat(folder / "att_splits.mat", {"att": attributes, "allclasses_names": names, **locations})
    return folder
