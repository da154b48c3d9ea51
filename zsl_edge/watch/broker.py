"""Keeps an MQTT broker's retained topics true, and sends it the events."""

from collections.abc import Collection

from zsl_edge.watch.mqtt_session import Session
from zsl_edge.watch.row_file import encoded
from zsl_edge.watch.sender import Sender
from zsl_edge.watch.site import BrokerSettings, View
from zsl_edge.watch.topics import OFFLINE, ONLINE, State, Topics
from zsl_runtime.pipeline.rows import Row


class Broker(Sender[tuple[View, Row]]):
    """Only events queue. Each connection starts with the states as they are by then, and no older ones."""

    def __init__(self, settings: BrokerSettings, views: Collection[View]) -> None:
        super().__init__("the MQTT broker")
        self._settings, self._topics = settings, Topics(settings, views)
        self._states = dict.fromkeys(views, State())
        self._session: Session | None = None
        self._published: dict[str, str] = {}  # over this connection

    def set_state(self, view: View, state: State) -> None:
        self._states[view] = state
        self._wake.set()

    def _send(self, item: tuple[View, Row] | None) -> None:
        try:
            session = self._session or self._connect()
            session.check()
            self._answer_messages(session)
            for topic, payload in self._topics.retained(self._states).items():
                if self._published.get(topic) != payload:
                    session.publish(topic, payload, retain=True)
                    self._published[topic] = payload
            if item:
                session.publish(self._topics.event(item[0]), encoded(item[1]).rstrip())
        except BaseException:
            if self._session:
                self._session.abandon()
            self._session = None
            raise

    def _finish(self) -> None:
        if self._session:
            self._session.publish(self._topics.available, OFFLINE, retain=True)
            self._session.close()

    def _connect(self) -> Session:
        topics = self._topics
        self._published = {}
        self._session = Session(self._settings, topics.client_id, (topics.available, OFFLINE), self._wake)
        self._session.connect(subscriptions=[topics.home_assistant_status, topics.all_configs])
        return self._session

    def _answer_messages(self, session: Session) -> None:
        while session.received:
            topic, payload, was_retained = session.received.popleft()
            if topic == self._topics.home_assistant_status:
                if payload == ONLINE.encode() and not was_retained:  # it has just started
                    self._published = {}
            elif was_retained:
                for old in self._topics.left_over(topic, payload, self._states):
                    session.publish(old, "", retain=True)
