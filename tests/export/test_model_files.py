import os
import select
import socket
import sys
import threading
from contextlib import contextmanager
from functools import partial
from http.server import BaseHTTPRequestHandler
from pathlib import Path
from socketserver import StreamRequestHandler, ThreadingTCPServer
from types import SimpleNamespace

import huggingface_hub
import pytest

from helpers import run
from zsl_export.cached_encoders import find_encoder
from zsl_export.model_files import ModelFiles
from zsl_runtime.core.errors import ZslError

CONFIG = b'{"model_type": "siglip"}'


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.send_response(200)
        for header in {"X-Repo-Commit": "a" * 40, "ETag": '"1"', "Content-Length": str(len(CONFIG))}.items():
            self.send_header(*header)
        self.end_headers()

    def do_GET(self):
        self.do_HEAD()
        self.wfile.write(CONFIG)


class RefusingHub(BaseHTTPRequestHandler):
    """A model's name is the status to answer with, and the hub's code for the error."""

    def do_HEAD(self):
        status, code = self.path.split("/")[1:3]
        self.send_response(int(status))
        self.send_header("X-Error-Code", code)
        self.end_headers()


class Socks5(StreamRequestHandler):
    """Whatever address it is asked for, it connects to the test's hub."""

    def handle(self):
        self.rfile.read(self.rfile.read(2)[1])
        self.wfile.write(b"\x05\x00")
        assert self.rfile.read(10)[3:8] == b"\x01\x7f\x00\x00\x01"
        self.server.connections += 1
        with socket.create_connection(self.server.hub) as hub:
            self.wfile.write(b"\x05\x00\x00\x01" + bytes(6))
            other_end = {hub: self.connection, self.connection: hub}
            while block := (ready := select.select(other_end, [], [])[0][0]).recv(4096):
                other_end[ready].sendall(block)


@contextmanager
def serving(handler):
    with ThreadingTCPServer(("127.0.0.1", 0), handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.mark.parametrize(
    ("variable", "scheme"), [("ALL_PROXY", "socks5"), ("http_proxy", "socks5h"), ("all_proxy", "socks")]
)
def test_a_download_goes_through_a_socks_proxy(variable, scheme, tmp_path, monkeypatch):
    with serving(Hub) as hub, serving(Socks5) as proxy:
        proxy.hub, proxy.connections = hub.server_address, 0
        for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
            monkeypatch.delenv(name)
        monkeypatch.setenv(variable, address := f"{scheme}://127.0.0.1:{proxy.server_address[1]}/")
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{hub.server_address[1]}")
        monkeypatch.setenv("HF_HOME", str(tmp_path))
        script = (
            "import os; from zsl_export.model_files import ModelFiles; "
            f"print(ModelFiles('some/model').family, os.environ['{variable}'])"
        )
        result = run(script, program=[sys.executable, "-c"])
    assert result.stdout.split() == ["siglip", address]
    assert proxy.connections


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("403/GatedRepo", "127.0.0.1 answered 403, since the model is gated.\nAsk for access"),
        ("401/RepoNotFound", "no such model, or it is private.*\n.*hf auth login"),
        ("403/ByProxy", "refuses this download.\n.*proxy"),
        ("507/Full", "busy or down.*\nTry again later"),
        ("404/EntryNotFound", "has no config.json.*It takes SigLIP"),
    ],
)
def test_a_refusal_by_the_hub_is_explained(name, message, tmp_path, monkeypatch):
    with serving(RefusingHub) as hub:
        elsewhere = {"endpoint": f"http://127.0.0.1:{hub.server_address[1]}", "cache_dir": tmp_path}
        download = partial(huggingface_hub.hf_hub_download, token=False, **elsewhere)
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
        with pytest.raises(ZslError, match=message):
            ModelFiles(name)


@pytest.mark.parametrize(
    ("files", "given", "message"),
    [
        (["open_clip_config.json"], "model", "is in open_clip's format"),
        (["open_clip_model.safetensors", "config.json"], "model", "is in open_clip's format"),
        (["config.json"], "model", "has no model_type"),
        (["ViT-B-32.pt"], "model/ViT-B-32.pt", "is a single file"),
    ],
)
def test_a_model_in_another_format_is_told_what_is_supported(files, given, message):
    Path("model").mkdir()
    for name in files:
        Path("model", name).write_text('{"architecture": "vit_base_patch16_clip_224"}')
    with pytest.raises(ZslError, match=f"{message}.*It takes SigLIP"):
        find_encoder(given)


def test_on_windows_an_encoder_overwritten_in_place_gets_another_fingerprint(monkeypatch):
    Path("config.json").write_bytes(CONFIG)
    files, real_stat = ModelFiles("."), Path.stat

    def stat_on_windows(path, **options):
        status = real_stat(path, **options)
        kept = {name: getattr(status, name) for name in ("st_mode", "st_size", "st_mtime_ns")}
        return SimpleNamespace(**kept, st_ctime_ns=0)

    with monkeypatch.context() as patch:
        patch.setattr(sys, "platform", "win32")
        patch.setattr(Path, "stat", stat_on_windows)
        before = files.fingerprint()
        os.utime("config.json", (1, 1))
        after = files.fingerprint()
    assert before != after
