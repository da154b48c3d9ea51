"""Plays a clip in a loop as an RTSP camera on loopback, through mediamtx. For trials and tests."""

import argparse
import itertools
import json
import shutil
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import av

_INSTALLED = Path(__file__).resolve().parents[1] / ".mediamtx/bin/mediamtx"
MEDIAMTX = shutil.which(_INSTALLED) or shutil.which("mediamtx")
NO_SERVER = (
    "mediamtx is not installed: put it on PATH, or install micromamba and run make .mediamtx/bin/mediamtx"
)


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


@contextmanager
def rtsp_server(
    port: int, password: str | None = None, tls: tuple[int, Path] | None = None
) -> Iterator[None]:
    """With a password, paths that start with "private" are read only by the user admin.

    `tls` is a port for RTSPS, and a file with a certificate and its key.
    """
    open_to_all = [{"action": "publish"}, {"action": "read", "path": "~^[^p]" if password else ""}]
    users = [{"user": "any", "permissions": open_to_all}]
    if password:
        users.append({"user": "admin", "pass": password, "permissions": [{"action": "read"}]})
    settings = {
        "logLevel": "error",
        "rtspAddress": f"127.0.0.1:{port}",
        "rtspTransports": ["tcp"],
        "readTimeout": "120s",  # a camera may stall without being hung up on
        **dict.fromkeys(("rtmp", "hls", "webrtc", "srt", "api", "metrics", "pprof", "playback"), False),
        "authInternalUsers": users,
        "paths": {"all_others": {}},
    }
    if tls:
        settings |= {"rtspEncryption": "optional", "rtspsAddress": f"127.0.0.1:{tls[0]}"}
        settings |= dict.fromkeys(("rtspServerCert", "rtspServerKey"), str(tls[1]))
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "mediamtx.yml").write_text(json.dumps(settings))
        with subprocess.Popen([MEDIAMTX, "mediamtx.yml"], cwd=folder) as server:
            try:
                while not is_listening(tls[0] if tls else port):
                    if server.poll() is not None:
                        raise RuntimeError("mediamtx did not start")
                    time.sleep(0.02)
                yield
            finally:
                server.terminate()


def is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Camera:
    """Sends the clip's packets as they are, at their own pace, from `started` (a `time.time()`) on."""

    def __init__(self, clip: Path, url: str) -> None:
        self.stalled = False
        self._clip, self._off = clip, threading.Event()
        self._output = av.open(url, "w", format="rtsp", options={"rtsp_transport": "tcp"})
        with av.open(clip) as source:
            self._track = self._output.add_stream_from_template(source.streams.video[0])
        self._output.start_encoding()
        self.started = time.time()
        self._thread = threading.Thread(target=self._send, daemon=True)
        self._thread.start()

    def close(self) -> None:
        self._off.set()
        self._thread.join()

    def _send(self) -> None:
        with self._output:
            for lap in itertools.count():
                with av.open(self._clip) as source:
                    for packet in source.demux(video=0):
                        if not packet.size:
                            continue
                        shift = round(lap * source.duration / av.time_base / packet.time_base)
                        packet.dts = shift + (packet.pts if packet.dts is None else packet.dts)
                        packet.pts += shift
                        if self._off.wait(self.started + float(packet.dts * packet.time_base) - time.time()):
                            return
                        if not self.stalled:
                            packet.stream = self._track
                            self._output.mux(packet)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clip", type=Path, help="an MP4 file with H.264 video")
    parser.add_argument("--port", type=int, default=8554)
    options = parser.parse_args()
    if not MEDIAMTX:
        parser.error(NO_SERVER)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    url = f"rtsp://127.0.0.1:{options.port}/camera"
    with rtsp_server(options.port):
        camera = Camera(options.clip, url)
        print(url, "started at", camera.started, flush=True)
        with suppress(KeyboardInterrupt):
            signal.pause()
        camera.close()


if __name__ == "__main__":
    main()
