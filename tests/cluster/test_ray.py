import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

import psutil
import pytest
from pyarrow import parquet

from helpers import ZSL_EDGE, run, write_noise
from video.clips import panning, write_clip
from zsl_edge import Classifier

NAMES = ["cat", "dog", "rocket"]


@pytest.fixture(scope="module", autouse=True)
def ray_folder():
    """For Ray's sockets, whose paths must be short, and for the token that it writes at home."""
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder,
        pytest.MonkeyPatch.context() as patch,
    ):
        patch.setenv("HOME", folder)
        patch.setenv("RAY_TMPDIR", folder)
        yield folder


@pytest.fixture(scope="module")
def cluster(ray_folder):
    command = [sys.executable, Path(__file__).with_name("two_nodes.py"), f"{ray_folder}/ray"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        found = json.loads(next(line for line in process.stdout if line.startswith(b"{")))
        yield found | {"process": psutil.Process(process.pid)}
        process.communicate(timeout=60)


@pytest.fixture
def command(tiny):
    return ["classify", "in", f"--bundle={tiny.folder}", *(f"--label={own}" for own in NAMES), "--output=out"]


def local_rows(bundle, **options):
    rows = Classifier(NAMES, bundle=bundle.folder, **options).classify("in")
    return [json.loads(json.dumps(asdict(row))) for row in rows]


def written():
    return {path.name: path.stat().st_ino for path in Path("out").glob("part-*")}


def wait_for(condition, driver):
    deadline = time.monotonic() + 120
    while not (found := condition()):
        assert driver.poll() is None, driver.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.01)
    return found


def busy_worker(parent):
    """An actor that has begun a part, since it has loaded the model."""
    for process in parent.children(recursive=True):
        with suppress(psutil.Error, OSError):
            is_actor = "MapWorker" in "".join(process.cmdline())
            if is_actor and "onnxruntime" in Path(f"/proc/{process.pid}/maps").read_text():
                return process
    return None


def start(*arguments):
    return subprocess.Popen([*ZSL_EDGE, *arguments], stderr=subprocess.PIPE, text=True)


def test_a_killed_worker_changes_no_row(cluster, command, tiny):
    write_noise("in/a", 600)
    write_clip("in/clip.mp4", panning(25))
    Path("in/broken.jpg").write_text("text")
    for seed, name in enumerate(["cat", "horse"], start=7):
        write_noise(f"few/{name}", 3, seed)
    with start(
        *command, f"--ray={cluster['address']}", "--examples=few", "--top-k=2", "--no-cache"
    ) as driver:
        wait_for(written, driver)
        wait_for(lambda: busy_worker(cluster["process"]), driver).kill()
        at_the_kill = len(written())
        messages = driver.stderr.read()
    assert driver.returncode == 1, messages
    assert "2 workers" in messages
    assert "604 rows" in messages
    assert at_the_kill < len(written())
    assert parquet.read_table("out").to_pylist() == local_rows(tiny, examples="few", top_k=2)


def test_a_restart_skips_finished_parts_adds_new_inputs_and_outlives_a_node(cluster, command, tiny):
    write_noise("in/a", 1200, seed=1)
    command.append(f"--ray={cluster['address']}")
    with start(*command) as driver:
        wait_for(lambda: len(written()) > 2, driver)
        driver.kill()
    finished = written()
    write_noise("in/b", 5, seed=2)
    raylet = psutil.Process(cluster["second_raylet"])
    while busy_worker(cluster["process"]):  # they follow their driver
        time.sleep(0.05)
    with start(*command) as driver:
        worker = wait_for(lambda: busy_worker(raylet), driver)
        raylet.kill()
        worker.kill()
        messages = driver.stderr.read()
    assert driver.returncode == 0, messages
    assert "finished earlier" in messages
    assert finished.items() < written().items()
    assert parquet.read_table("out").to_pylist() == local_rows(tiny)

    refused = run(*command, "--label=horse", "--threshold=0.9")
    assert (refused.returncode, "These differ: labels, threshold." in refused.stderr) == (2, True)


@pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")
def test_a_local_cluster_keeps_to_loopback(command):
    write_noise("in", 3)
    trace = ["strace", "-fqq", "--seccomp-bpf", "-etrace=bind,connect,sendto,sendmsg,sendmmsg", "-ocalls"]
    result = run(*command, "--ray=local", program=[*trace, *ZSL_EDGE])
    assert (result.returncode, parquet.read_table("out").num_rows) == (0, 3), result.stderr
    calls = Path("calls").read_text()
    addresses = set(re.findall(r'(?:inet_addr\(|inet_pton\(AF_INET6, )"([^"]*)"', calls))
    assert addresses
    assert addresses <= {"127.0.0.1", "::ffff:127.0.0.1", "::1"}
    assert "htons(53)" not in calls  # no name was looked up
