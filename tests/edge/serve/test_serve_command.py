import os
import re
import shutil
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import pytest
from typer.testing import CliRunner

from servers import Client, multipart, png_that_claims, serving, status_on, wait_until
from zsl_edge import Encoder
from zsl_edge.cli.app import app

FEW_FILES = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (128, 256))"
NO_WORKERS_ON_A_GPU = """
from zsl_runtime.encoders import embedding, in_workers

def as_on_a_gpu(recipe, on_gpu):
    assert not (workers := in_workers.workers_for(recipe, True)).count
    return workers

embedding.workers_for = as_on_a_gpu
"""
FAILING_DEVICE = """
from zsl_edge import DeviceError
from zsl_runtime.encoders.image import ImageEncoder

def fail(*_):
    raise DeviceError("cuda:0 stopped working.")

ImageEncoder.encode_all = fail
"""


@contextmanager
def started(*options, prelude="", **environment):
    """The command's process and a client of it. It has two labels."""
    program = f"{prelude}\nfrom zsl_edge.cli.app import main\nmain()"
    command = [sys.executable, "-c", program, "serve", "--port=0", *options]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as server:
        try:
            assert any("2 labels" in line for line in server.stderr)
            with closing(Client(re.search(r"http://\S+", server.stderr.readline())[0])) as client:
                yield server, client
        finally:
            server.kill()


def test_it_keeps_within_its_files_and_memory_and_sigterm_finishes_what_was_accepted(tiny, cat):
    Path("labels.txt").write_text("cat\ndog\tpuppy\n")
    options = "--bundle", tiny.folder, "--classes=labels.txt", "--top-k=1"
    with (
        started(*options, prelude=FEW_FILES + NO_WORKERS_ON_A_GPU, ZSL_EDGE_TOKEN="s3cret\n") as (
            server,
            client,
        ),
        ExitStack() as idle,
    ):
        Path("labels.txt").unlink()
        server.send_signal(signal.SIGHUP)
        assert "Not reloaded" in server.stderr.readline() and "labels.txt" in server.stderr.readline()
        for number in range(300):
            idle.enter_context(client.connect())
            if number % 25 == 0:  # a full backlog would cost a second
                client.get("/healthz").raise_for_status()
        assert client.send_form(cat).status_code == 401
        client.headers["Authorization"] = "Bearer s3cret"
        assert [len(client.rows(cat, top_k=count)[0]["top"]) for count in ("", 5)] == [1, 2]
        Path("labels.txt").write_text("owl\n")
        server.send_signal(signal.SIGHUP)
        assert server.stderr.readline() == "Reloaded: 1 label.\n"
        assert client.rows(cat)[0]["top"][0]["label"] == "owl"
        costly = client.send_form(png_that_claims(8_000, 8_000, "RGBA"))
        assert costly.status_code == 413 and "over the limit of 400 MB" in costly.json()["detail"]
        body = multipart(cat.read_bytes())
        with client.begin(len(body), "Authorization: Bearer s3cret", "Expect: 100-continue") as accepted:
            assert status_on(accepted) == 100
            server.terminate()
            wait_until(lambda: is_closed(client.base_url.port))
            accepted.sendall(body)
            assert status_on(accepted) == 200
        assert (server.wait(120), server.stderr.read()) == (0, "")


def test_after_a_fault_of_the_device_it_answers_what_it_can_and_fails(tiny, cat):
    options = "--bundle", tiny.folder, "--label=cat", "--label=dog"
    with started(*options, prelude=FAILING_DEVICE, ZSL_EDGE_HEARTBEAT="alive") as (server, client):
        wait_until(Path("alive").exists)
        body = multipart(b"no photo")
        with client.begin(len(body), "Expect: 100-continue") as accepted:
            assert status_on(accepted) == 100
            assert client.send_form(cat).status_code == 500
            wait_until(lambda: is_closed(client.base_url.port))
            accepted.sendall(body)
            assert status_on(accepted) == 200
        assert (server.wait(120), server.stderr.read()) == (2, "Error: cuda:0 stopped working.\n")


@pytest.mark.parametrize("fate", ["replaced", "removed"])
def test_it_stops_once_it_misses_its_bundle(tiny_copy, baked, cat, fate):
    with serving(Encoder(tiny_copy), labels=["cat"]) as client:
        shutil.rmtree(tiny_copy)
        if fate == "replaced":
            tiny_copy.symlink_to(baked.folder)
        assert client.rows(cat)
        reply = client.send_form(cat, label="owl")
        assert reply.status_code == 500 and f"{fate} while in use" in reply.json()["detail"]
        wait_until(lambda: is_closed(client.base_url.port))


def test_the_limit_on_decoding_can_be_raised(tiny):
    options = "--bundle", tiny.folder, "--label=cat", "--label=dog"
    with started(*options, ZSL_EDGE_DECODING_MEMORY="1GB") as (_, client):
        assert client.send_form(png_that_claims(8_000, 8_000, "RGBA")).status_code == 200
        assert "over the limit of 1,000 MB" in client.send_form(png_that_claims(12_000, 12_000, "RGBA")).text


def is_closed(port):
    with socket.socket() as connection:
        return connection.connect_ex(("127.0.0.1", port)) != 0


def test_a_missing_extra_is_one_line(monkeypatch):
    lines = []
    monkeypatch.setitem(sys.modules, "fastapi", None)
    monkeypatch.setattr("zsl_edge.cli.app.say", lambda *said, style: lines.extend(said))
    monkeypatch.setattr(os, "dup2", lambda *_: None)
    assert CliRunner().invoke(app, ["serve"]).exit_code == 2
    assert lines == [
        'Error: serve needs the serve extra. Run pip install ".[serve]" in the folder of zsl-edge.'
    ]
