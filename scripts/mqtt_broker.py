"""Mosquitto on loopback, and a client that notes what it hears. For tests and benchmarks."""

import getpass
import shutil
import subprocess
import time
import uuid
from pathlib import Path
from typing import NamedTuple

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

from rtsp_camera import free_port, is_listening

MOSQUITTO = shutil.which("mosquitto") or shutil.which("/usr/sbin/mosquitto")
NO_BROKER = "mosquitto is not installed"


class Mosquitto:
    """Anyone may use `port`. With a `password`, `private_port` is for the user zsl-edge, over `tls` if given.

    `tls` is a file with a certificate and its key, which clients must show too. `access` is the list
    of what that user may do.
    """

    def __init__(
        self,
        folder: Path,
        persistent: bool = False,
        password: str | None = None,
        tls: Path | None = None,
        access: Path | None = None,
    ) -> None:
        self.port, self.private_port, self._folder = free_port(), free_port(), folder
        lines = ["log_dest none", f"user {getpass.getuser()}", "per_listener_settings true"]
        lines += ["set_tcp_nodelay true", "persistence_location ./", "max_packet_size 200000"]
        if persistent:
            lines += ["persistence true", "autosave_interval 1", "autosave_on_changes true"]
        if password:
            command = ["mosquitto_passwd", "-c", "-b", "users", "zsl-edge", password]
            subprocess.run(command, cwd=folder, check=True)
            lines += [f"listener {self.private_port} 127.0.0.1", "password_file users"]
        if access:
            lines.append(f"acl_file {access}")
        if tls:
            lines += [f"{name} {tls}" for name in ("cafile", "certfile", "keyfile")]
            lines.append("require_certificate true")
        lines += [f"listener {self.port} 127.0.0.1", "allow_anonymous true", ""]
        (folder / "mosquitto.conf").write_text("\n".join(lines))
        self.start()

    def start(self) -> None:
        self.process = subprocess.Popen([MOSQUITTO, "-c", "mosquitto.conf"], cwd=self._folder)
        while not is_listening(self.port):
            if self.process.poll() is not None:
                raise RuntimeError("mosquitto did not start")
            time.sleep(0.01)

    def close(self) -> None:
        self.process.kill()
        self.process.wait()

    def retained(self) -> dict[str, str]:
        listener = Listener(self.port)
        listener.close()
        return {message.topic: message.payload for message in listener.messages if message.is_retained}


class Message(NamedTuple):
    topic: str
    payload: str
    is_retained: bool
    time: float


class Listener:
    """It has every retained message once it is made. A persistent broker keeps the rest while it is away."""

    def __init__(self, port: int) -> None:
        self.messages: list[Message] = []
        self.client = Client(CallbackAPIVersion.VERSION2, uuid.uuid4().hex, clean_session=False)
        self.client.reconnect_delay_set(0.05, 0.05)
        self.client.on_message = lambda _client, _data, message: self.messages.append(
            Message(
                message.topic, message.payload.decode(errors="surrogateescape"), message.retain, time.time()
            )
        )
        self.client.on_connect = lambda *_: self.client.subscribe("#", 1)
        self.client.on_subscribe = lambda *_: self.client.publish("listener/ready", qos=1)
        self.client.connect("127.0.0.1", port)
        self.client.loop_start()
        while not self.payloads("listener/ready"):
            time.sleep(0.005)

    def payloads(self, topic: str) -> list[str]:
        return [message.payload for message in self.messages if message.topic == topic]

    def close(self) -> None:
        self.client.disconnect()
        self.client.loop_stop()
