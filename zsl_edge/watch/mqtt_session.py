"""One connection to an MQTT broker. It never reconnects, so it cannot resend a state that is out of date."""

import math
import socket
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from contextlib import suppress

from paho.mqtt.client import Client, MQTTMessage
from paho.mqtt.enums import CallbackAPIVersion, MQTTProtocolVersion
from paho.mqtt.reasoncodes import ReasonCode

from zsl_edge.watch.site import BrokerSettings
from zsl_runtime.core.errors import ZslError

REPLY_SECONDS = 10.0
_KEEPALIVE_SECONDS = 15  # the broker publishes the last will after half as long again
_SHORT_SESSION_SECONDS = 5.0


class NotSpokenError(ZslError):
    """The broker may not speak this version of MQTT."""


class Session:
    """It raises `OSError` or `ZslError`. `wake` is set when a message comes or the connection ends."""

    def __init__(
        self,
        broker: BrokerSettings,
        client_id: str,
        will: tuple[str, str],
        wake: threading.Event,
        version: MQTTProtocolVersion,
    ) -> None:
        self.received: deque[tuple[str, bytes, bool]] = deque()  # topic, payload, whether it was retained
        self._broker, self._wake, self._replied = broker, wake, threading.Event()
        self._connack: ReasonCode | None = None
        self.most_bytes = math.inf  # of a packet. The broker hangs up on a larger one
        self._acknowledged: dict[int, ReasonCode] = {}
        self._opened, self._is_lost = time.monotonic(), False
        self._client = client = Client(
            CallbackAPIVersion.VERSION2, client_id, protocol=version, reconnect_on_failure=False
        )
        client.will_set(*will, qos=1, retain=True)
        client.username_pw_set(broker.username, broker.password)
        if broker.tls:
            client.tls_set_context(broker.tls)
        client.on_connect, client.on_disconnect = self._on_connect, self._on_disconnect
        client.on_publish, client.on_message = self._on_publish, self._on_message

    def connect(self, subscriptions: Iterable[str]) -> None:
        self._client.connect(self._broker.host, self._broker.port, _KEEPALIVE_SECONDS)
        if isinstance(link := self._client.socket(), socket.socket):
            link.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._client.loop_start()
        self._wait_until(lambda: self._connack is not None)
        if self._connack == "Unsupported protocol version":
            raise NotSpokenError("it speaks neither MQTT 5 nor 3.1.1")
        if self._connack and self._connack.is_failure:
            raise ZslError(f"it refuses the connection ({self._connack}). Check the username and password")
        self._client.subscribe([(topic, 0) for topic in subscriptions])

    def publish(self, topic: str, payload: str | bytes, retain: bool = False) -> str | None:
        """Returns when the broker has answered, with its reason if it refuses. Only MQTT 5 can say so."""
        message = self._client.publish(topic, payload, qos=1, retain=retain)
        self._wait_until(lambda: message.mid in self._acknowledged)
        code = self._acknowledged.pop(message.mid)
        return str(code) if code.is_failure else None

    def check(self) -> None:
        if not self._is_lost:
            return
        if self._connack is None:
            raise NotSpokenError("it hung up before it answered. Check the port and the TLS settings")
        if time.monotonic() - self._opened < _SHORT_SESSION_SECONDS:
            raise ZslError("it hung up. If another zsl-edge uses this broker, give each a `prefix:`")
        raise ZslError("the connection was lost")

    def close(self) -> None:
        self._client.disconnect()
        self._release()

    def abandon(self) -> None:
        """Drops the connection without a DISCONNECT, so that the broker publishes the last will."""
        if isinstance(link := self._client.socket(), socket.socket):
            with suppress(OSError):
                link.shutdown(socket.SHUT_RDWR)
        self._release()

    def _release(self) -> None:
        """The client closes its sockets only when it is freed, which a cycle would put off."""
        client = self._client
        with suppress(AttributeError):  # raised if its thread ends at this very moment
            client.loop_stop()
        client.on_connect = client.on_disconnect = client.on_publish = client.on_message = None

    def _wait_until(self, is_done: Callable[[], bool]) -> None:
        deadline = time.monotonic() + REPLY_SECONDS
        while True:
            self._replied.clear()
            if is_done():
                return
            self.check()
            if not self._replied.wait(deadline - time.monotonic()):
                raise ZslError(f"no answer for {REPLY_SECONDS:g} seconds")

    def _on_connect(
        self, _client: Client, _data: object, _flags: object, code: ReasonCode, properties: object
    ) -> None:
        self._connack, self.most_bytes = code, getattr(properties, "MaximumPacketSize", math.inf)
        self._replied.set()

    def _on_publish(
        self, _client: Client, _data: object, message_id: int, code: ReasonCode, _: object
    ) -> None:
        self._acknowledged[message_id] = code
        self._replied.set()

    def _on_message(self, _client: Client, _data: object, message: MQTTMessage) -> None:
        self.received.append((message.topic, bytes(message.payload), message.retain))
        self._wake.set()

    def _on_disconnect(self, *_: object) -> None:
        self._is_lost = True
        self._replied.set()
        self._wake.set()
