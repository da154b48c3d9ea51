import pytest

from zsl_runtime.core import parallel
from zsl_runtime.core.parallel import quota_in_cores

VERSION_1 = "5:cpuset:/\n4:cpu,cpuacct:/docker/1a\n0::/docker/1a\n"


def version_1_files(folder, quota):
    return {f"{folder}/cpu.cfs_quota_us": f"{quota}\n", f"{folder}/cpu.cfs_period_us": "100000\n"}


@pytest.mark.parametrize(
    ("memberships", "files", "cores"),
    [
        (None, {}, None),
        ("0::/\n", {"cpu.max": "max 100000\n"}, None),
        ("0::/\n", {"cpu.max": "150000 100000\n"}, 2),
        ("0::/a.slice/b:c\n", {"a.slice/b:c/cpu.max": "10000 100000\n"}, 1),
        ("0::/a/b/c\n", {"a/cpu.max": "30 10\n", "a/b/cpu.max": "50 10\n", "d/cpu.max": "10 10\n"}, 3),
        (VERSION_1, version_1_files("cpu", -1), None),
        (VERSION_1, version_1_files("cpu", 400000), 4),
        (VERSION_1, version_1_files("cpu", -1) | version_1_files("cpu/docker/1a", 250000), 3),
    ],
)
def test_the_lowest_quota_above_the_process_counts(memberships, files, cores, tmp_path):
    files = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (files | {"proc/self/cgroup": memberships} if memberships else {}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert quota_in_cores(tmp_path) == cores


def test_a_quota_caps_the_threads(monkeypatch):
    monkeypatch.setattr(parallel, "quota_in_cores", lambda: 1)
    assert parallel.allowed_cores() == 1
