import os
import stat

import numpy as np
import pytest
from safetensors.numpy import save_file

from zsl_export.staging import staged_folder
from zsl_runtime.bundle.manifest import BUNDLE


@pytest.mark.parametrize(
    ("umask", "modes"), [(0o022, "rw-r--r--"), (0o007, "rw-rw----"), (0o077, "rw-------")]
)
def test_every_file_follows_the_umask(umask, modes, tmp_path):
    before = os.umask(umask)
    try:
        with staged_folder(tmp_path / "bundle", BUNDLE) as folder:
            save_file({"vectors": np.eye(2)}, folder / "examples.safetensors")
            (folder / "copied").touch(0o400)
    finally:
        os.umask(before)
    assert [stat.filemode(path.stat().st_mode)[1:] for path in tmp_path.glob("bundle/*")] == [modes] * 2
    assert stat.S_IMODE((tmp_path / "bundle").stat().st_mode) == 0o777 & ~umask
