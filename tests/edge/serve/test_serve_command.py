import os
import re
import socket
import subprocess
import sys
from contextlib import closing
from pathlib import Path

from typer.testing import CliRunner

from helpers import ZSL_EDGE
from servers import Client, multipart, status_on, wait_until
from zsl_edge.cli.app import app


def test_sigterm_finishes_what_was_accepted(tiny, cat):
    Path("labels.txt").write_text("cat\ndog\tpuppy\n")
    command = [*ZSL_EDGE, "serve", "--port=0", "--bundle", tiny.folder, "--classes=labels.txt", "--top-k=1"]
    environment = os.environ | {"ZSL_EDGE_TOKEN": "s3cret\n"}
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=environment) as server:
        try:
            assert any("2 labels" in line for line in server.stderr)
            client = Client(re.search(r"http://\S+", server.stderr.readline())[0])
            Path("labels.txt").unlink()
            assert client.send_form(cat).status_code == 401
            with closing(client):
                client.headers["Authorization"] = "Bearer s3cret"
                assert [len(client.rows(cat, top_k=count)[0]["top"]) for count in ("", 5)] == [1, 2]
            body = multipart(cat.read_bytes())
            with client.begin(len(body), "Authorization: Bearer s3cret", "Expect: 100-continue") as accepted:
                assert status_on(accepted) == 100
                server.terminate()
                wait_until(lambda: is_closed(client.base_url.port))
                accepted.sendall(body)
                assert status_on(accepted) == 200
            assert (server.wait(120), server.stderr.read()) == (0, "")
        finally:
            server.kill()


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
