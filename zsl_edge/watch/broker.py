"""Keeps an MQTT broker's retained topics true, and sends it the events."""

import time
from collections.abc import Collection

from paho.mqtt.enums import MQTTProtocolVersion

from zsl_edge.watch.mqtt_session import NotSpokenError, Session
from zsl_edge.watch.row_file import encoded
from zsl_edge.watch.sender import Sender, note
from zsl_edge.watch.site import BrokerSettings, ViewSettings
from zsl_edge.watch.topics import OFFLINE, ONLINE, State, Topics
from zsl_runtime.core.errors import ZslError
from zsl_runtime.pipeline.rows import Row

DENIED_RETRY_SECONDS = 30.0


class Broker(Sender[tuple[ViewSettings, Row]]):
    """Only events queue. Each connection starts with the states as they are by then, and no older ones."""

    def __init__(self, settings: BrokerSettings, views: Collection[ViewSettings]) -> None:
        super().__init__("the MQTT broker")
        self._settings, self._topics = settings, Topics(settings, views)
        self._states = dict.fromkeys(views, State())
        self._session: Session | None = None
        self._published: dict[str, str] = {}  # over this connection
        self._denied: dict[str, float] = {}  # when each topic last was

    def set_state(self, view: ViewSettings, state: State) -> None:
        self._states[view] = state
        self._wake.set()

    def _send(self, item: tuple[ViewSettings, Row] | None) -> None:
        try:
            session = self._session or self._connect()
            session.check()
            self._answer_messages(session)
            for topic, payload in self._topics.retained(self._states).items():
                is_due = (
                    topic in self._denied and time.monotonic() - self._denied[topic] > DENIED_RETRY_SECONDS
                )
                if is_due or self._published.get(topic) != payload:
                    self._publish(session, topic, payload, retain=True)
                    self._published[topic] = payload
            if item and not self._publish(session, self._topics.event(item[0]), encoded(item[1]).rstrip()):
                self._refused += 1
        except BaseException:
            self._abandon()
            raise

    def _finish(self) -> None:
        if self._session:
            self._session.publish(self._topics.available, OFFLINE, retain=True)
            self._session.close()

    def _publish(self, session: Session, topic: str, payload: str | bytes, retain: bool = False) -> bool:
        """Whether the broker took it. If it denies the main topic it counts as down, so that rows wait."""
        if not (reason := session.publish(topic, payload, retain)):
            self._denied.pop(topic, None)
            return True
        fault = f"denies the topic {topic} ({reason}). Check its access list"
        if topic == self._topics.available:
            raise ZslError(f"it {fault}")
        if topic not in self._denied:
            note(f"The MQTT broker {fault}.")
        self._denied[topic] = time.monotonic()
        return False

    def _connect(self) -> Session:
        self._published = {}
        try:
            return self._open(MQTTProtocolVersion.MQTTv5)
        except NotSpokenError:
            self._abandon()
            return self._open(MQTTProtocolVersion.MQTTv311)

    def _open(self, version: MQTTProtocolVersion) -> Session:
        topics = self._topics
        self._session = Session(
            self._settings, topics.client_id, (topics.available, OFFLINE), self._wake, version
        )
        self._session.connect(subscriptions=[topics.home_assistant_status, topics.all_configs])
        return self._session

    def _abandon(self) -> None:
        if self._session:
            self._session.abandon()
        self._session = None

    def _answer_messages(self, session: Session) -> None:
        while session.received:
            topic, payload, was_retained = session.received.popleft()
            if topic == self._topics.home_assistant_status:
                if payload == ONLINE.encode() and not was_retained:  # it has just started
                    self._published = {}
            elif was_retained:
                for old in self._topics.left_over(topic, payload, self._states):
                    session.publish(old, "", retain=True)
