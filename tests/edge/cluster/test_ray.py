import json
import re
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

import psutil
import pytest
from pyarrow import parquet

from clips import panning, write_clip
from helpers import ZSL_EDGE, run, write_noise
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
        yield json.loads(next(line for line in process.stdout if line.startswith(b"{")))
        process.communicate(timeout=60)


@pytest.fixture
def command(tiny):
    return [
        "classify",
        "in",
        f"--bundle={tiny.folder}",
        *(f"--label={name}" for name in NAMES),
        "--output=out",
    ]


def written():
    return {path.name: path.stat().st_ino for path in Path("out").glob("part-*")}


def wait_for(condition, driver=None):
    deadline = time.monotonic() + 180
    while not (found := condition()):
        assert not driver or driver.poll() is None, driver.stderr.read()
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


def busy_workers(raylets):
    """The actors that have begun a part, since they have loaded the model."""
    found = []
    for process in (child for raylet in raylets for child in raylet.children()):
        with suppress(psutil.Error, OSError):
            is_actor = "MapWorker" in "".join(process.cmdline())
            if is_actor and "onnxruntime" in Path(f"/proc/{process.pid}/maps").read_text():
                found.append(process)
    return found


@contextmanager
def held_midway(command, raylets):
    """Gives the driver, once one worker is frozen in a part and the other has written one."""
    with subprocess.Popen([*ZSL_EDGE, *command], stderr=subprocess.PIPE, text=True) as driver:
        try:
            wait_for(lambda: busy_workers(raylets), driver)[0].suspend()
            earlier = written()
            wait_for(lambda: len(busy_workers(raylets)) == 2 and written() != earlier, driver)
            yield driver
        finally:
            driver.kill()


def test_a_killed_driver_worker_and_node_change_no_row(cluster, command, tiny):
    raylets = [psutil.Process(pid) for pid in cluster["raylets"]]
    write_noise("in/a", 200)
    for seed, name in enumerate(["cat", "horse"], start=7):
        write_noise(f"few/{name}", 3, seed)
    command += [f"--ray={cluster['address']}", "--examples=few", "--top-k=2"]
    with held_midway(command, raylets) as driver:
        driver.kill()
        for worker in busy_workers(raylets):
            with suppress(psutil.NoSuchProcess):
                worker.resume()
    wait_for(lambda: not busy_workers(raylets))  # they follow their driver
    finished = written()

    write_noise("in/b", 200, seed=1)
    Path("in/broken.jpg").write_text("text")
    write_clip("in/clip.mp4", panning(25))
    with held_midway(command, raylets) as driver:
        for process in (*busy_workers(raylets), raylets[1]):
            process.kill()
        at_the_kill = written()
        messages = driver.communicate(timeout=300)[1]
    assert driver.returncode == 1, messages
    assert all(words in messages for words in ("2 workers", "finished earlier", "404 rows")), messages
    assert len(at_the_kill) < len(written())
    assert finished.items() < written().items()
    rows = Classifier(NAMES, bundle=tiny.folder, examples="few", top_k=2, cache=False).classify("in")
    assert parquet.read_table("out").to_pylist() == [json.loads(json.dumps(asdict(row))) for row in rows]

    refused = run(*command, "--label=bird", "--threshold=0.9")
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
