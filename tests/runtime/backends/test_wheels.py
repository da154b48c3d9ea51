import platform
import sys
from importlib import metadata
from pathlib import Path

import pytest

from zsl_runtime.backends import wheels
from zsl_runtime.core.errors import ZslError

CRASH = "import os; os.kill(os.getpid(), 9)"


@pytest.mark.parametrize(
    ("online", "version", "on_import", "outcome"),
    [
        ("0-5", "1.23.2", CRASH, "refused"),
        ("0-3", "1.23.2", "", "tried"),
        ("0-7", "1.23.2", CRASH, "trusted"),
        ("0-5", "1.27.0", CRASH, "trusted"),
    ],
)
def test_an_old_runtime_on_arm_is_tried_apart_if_cores_are_offline(
    online, version, on_import, outcome, tmp_path, monkeypatch
):
    Path("present").write_text("0-7\n")
    Path("online").write_text(f"{online}\n")
    Path("onnxruntime.py").write_text(f"open('tried', 'w'); {on_import}")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    monkeypatch.delitem(sys.modules, "onnxruntime", raising=False)
    monkeypatch.setattr(wheels, "_CPUS", tmp_path)
    monkeypatch.setattr(platform, "machine", lambda: "aarch64")
    monkeypatch.setattr(metadata, "version", lambda _: version)
    if outcome == "refused":
        with pytest.raises(ZslError, match="nvpmodel"):
            wheels.check_wheels()
    else:
        wheels.check_wheels()
    assert Path("tried").exists() == (outcome != "trusted")
