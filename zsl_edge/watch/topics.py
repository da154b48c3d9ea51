"""What is published where, for any MQTT client and for Home Assistant's discovery."""

import hashlib
import json
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from importlib import metadata
from typing import NamedTuple

from zsl_edge.watch.site import UNKNOWN, BrokerSettings, ViewSettings

ONLINE, OFFLINE = "online", "offline"


class State(NamedTuple):
    is_online: bool = False
    labels: tuple[str, ...] | None = None  # of the latest events, best first. None before any


class Topics:
    def __init__(self, broker: BrokerSettings, views: Collection[ViewSettings]) -> None:
        self._prefix, self.client_id = broker.prefix, _identifier(broker.prefix)
        self._sensors = f"{broker.discovery_prefix}/sensor/{self.client_id}"
        self.available = f"{self._prefix}/available"
        self.all_configs = f"{self._sensors}/+/config"
        self.home_assistant_status = f"{broker.discovery_prefix}/status"
        self._configs = dict(map(self._config, views)) if broker.discovery else {}

    def event(self, view: ViewSettings) -> str:
        return f"{self._prefix}/{view.name}/event"

    def retained(self, states: Mapping[ViewSettings, State]) -> dict[str, str]:
        """The retained topics and payloads, in the order of publishing: a state before its availability."""
        messages, cameras = dict[str, str](), dict[str, str]()
        for view, (is_online, labels) in states.items():
            base = f"{self._prefix}/{view.name}"
            if labels is not None:
                if view.options.multi_label:
                    messages[f"{base}/tags"] = json.dumps({"tags": labels}, ensure_ascii=False)
                messages[f"{base}/state"] = labels[0] if labels else UNKNOWN
            messages[f"{base}/available"] = ONLINE if is_online else OFFLINE
            if cameras.get(topic := f"{self._prefix}/{view.camera}/available") != ONLINE:
                cameras[topic] = messages[f"{base}/available"]
        return messages | cameras | {self.available: ONLINE} | self._configs

    def left_over(self, topic: str, config: bytes, states: Mapping[ViewSettings, State]) -> list[str]:
        """Of the retained topics that an earlier run announced in this `config`, those no longer in use."""
        with suppress(ValueError, TypeError, KeyError, AttributeError):
            sensor = json.loads(config)
            base = sensor["state_topic"].removesuffix("/state")
            if re.fullmatch(rf"{re.escape(self._prefix)}(/[^/+#]+){{1,2}}", base):
                camera = base.rpartition("/")[0]
                old = [f"{base}/tags"] if "json_attributes_topic" in sensor else []
                old += [f"{base}/state", f"{base}/available", f"{camera}/available", topic]
                in_use = self.retained(dict.fromkeys(states, State(labels=())))
                return [topic for topic in old if topic not in in_use]
        return []

    def _config(self, view: ViewSettings) -> tuple[str, str]:
        """A device for each camera, with a sensor for it or for each of its regions."""
        base, identifier = f"{self._prefix}/{view.name}", _identifier(view.name)
        config: dict[str, object] = {
            "name": view.region_name,  # with None, the sensor is named after its device
            "unique_id": f"{self.client_id}/{view.name}",
            "state_topic": f"{base}/state",
            # Home Assistant would take the label None for a lack of data.
            "value_template": "{{ 'none' if value == 'None' else value }}",
            "availability": [{"topic": self.available}, {"topic": f"{base}/available"}],
            "availability_mode": "all",
            "icon": "mdi:cctv",
            "device": {
                "identifiers": [f"{self.client_id}/{view.camera}"],
                "name": view.camera,
                "manufacturer": "zsl-edge",
            },
            "origin": {"name": "zsl-edge", "sw_version": metadata.version("zsl-edge")},
        }
        if view.options.multi_label:
            config["json_attributes_topic"] = f"{base}/tags"
        return f"{self._sensors}/{identifier}/config", json.dumps(config, ensure_ascii=False)


def _identifier(name: str) -> str:
    """Discovery allows few characters. A hash keeps apart the names that would then read alike."""
    plain = re.sub(r"[^a-zA-Z0-9_-]", "_", name)
    return name if plain == name else f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
