"""Keeps an MQTT broker's retained topics true, and sends it the events."""

import io
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress

from paho.mqtt.enums import MQTTProtocolVersion
from PIL import Image

from zsl_edge.watch.mqtt_session import NotSpokenError, Session
from zsl_edge.watch.row_file import encoded
from zsl_edge.watch.sender import Sender, note
from zsl_edge.watch.site import BrokerSettings, ViewSettings, view_name
from zsl_edge.watch.states import State
from zsl_edge.watch.topics import OFFLINE, ONLINE, Topics
from zsl_runtime.core.errors import ImageError, ZslError
from zsl_runtime.encoders.part import Part
from zsl_runtime.media.live_frames import frame_picture
from zsl_runtime.pipeline.rows import Row

DENIED_RETRY_SECONDS = 30.0
_PICTURE_SIDES = (1280, 640, 320, 160)
_HEADER_BYTES = 16


class Broker(Sender[Row]):
    """Only events queue. Each connection starts with the states as they are by then, and no older ones."""

    def __init__(self, settings: BrokerSettings, views: Mapping[ViewSettings, Sequence[str]]) -> None:
        super().__init__("the MQTT broker")
        self._settings, self._topics = settings, Topics(settings, views)
        self._topics_sent = self._topics
        self._states: dict[str, State] = {}
        self._new_pictures: dict[str, Part] = {}  # both by topic
        self._pictures: dict[str, bytes] = {}
        self._session: Session | None = None
        self._published: dict[str, str | bytes] = {}  # over this connection
        self._denied: dict[str, float] = {}  # when each topic last was

    def set_views(self, views: Mapping[ViewSettings, Sequence[str]]) -> None:
        self._topics = Topics(self._settings, views)
        self._states = {view.name: self._states.get(view.name, State()) for view in views}
        self._wake.set()

    def set_state(self, name: str, state: State) -> None:
        if state.value is None and self._states.get(name, State()).value is not None:
            state = state._replace(value="")  # or the broker would go on retaining a label that is gone
        self._states[name] = state
        self._wake.set()

    def set_picture(self, name: str, part: Part) -> None:
        if self._settings.pictures:
            self._new_pictures[self._topics.of(name, "snapshot")] = part
            self._wake.set()

    def _send(self, item: Row | None) -> None:
        topics = self._topics
        try:
            session = self._session or self._connect()
            session.check()
            self._answer_messages(session)
            gone = self._topics_sent.in_use - topics.in_use
            for topic in sorted(gone, key=lambda topic: not topic.endswith("/config")):  # entities first
                session.publish(topic, "", retain=True)
                self._published.pop(topic, None)
                self._pictures.pop(topic, None)
            self._topics_sent = topics
            retained = topics.retained(self._states)
            self._send_pictures(session, topics)
            for topic, payload in retained.items():
                self._retain(session, topic, payload)
            if item and not self._publish(
                session, topics.of(view_name(item), "event"), encoded(item).rstrip()
            ):
                self._refused += 1
        except BaseException:
            self._abandon()
            raise

    def _finish(self) -> None:
        if self._session:
            self._session.publish(self._topics.available, OFFLINE, retain=True)
            self._session.close()

    def _send_pictures(self, session: Session, topics: Topics) -> None:
        """One that fails is not tried again, as a broker that states no limit may still hang up on it."""
        while self._new_pictures:
            topic, part = self._new_pictures.popitem()
            if part.frame and topic in topics.in_use:
                with suppress(ImageError):
                    picture = frame_picture(part.frame, part.origin.box)
                    self._pictures[topic] = _jpeg(
                        picture, session.most_bytes - len(topic.encode()) - _HEADER_BYTES
                    )
        for topic in list(self._pictures):
            self._retain(session, topic, payload := self._pictures.pop(topic))
            self._pictures[topic] = payload

    def _retain(self, session: Session, topic: str, payload: str | bytes) -> None:
        is_due = topic in self._denied and time.monotonic() - self._denied[topic] > DENIED_RETRY_SECONDS
        if is_due or self._published.get(topic) != payload:
            self._publish(session, topic, payload, retain=True)
            self._published[topic] = payload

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
                for old in self._topics.left_over(topic, payload):
                    session.publish(old, "", retain=True)


def _jpeg(picture: Image.Image, most_bytes: float) -> bytes:
    for side in _PICTURE_SIDES:
        picture.thumbnail((side, side))
        picture.save(jpeg := io.BytesIO(), "JPEG")
        if jpeg.tell() <= most_bytes:
            return jpeg.getvalue()
    raise ImageError("it is too large for the broker")
