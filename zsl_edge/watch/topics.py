"""What is published where, for any MQTT client and for Home Assistant's discovery."""

import hashlib
import json
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib import metadata

from zsl_edge.watch.site import BrokerSettings, ViewSettings
from zsl_edge.watch.states import State

ONLINE, OFFLINE = "online", "offline"
_MOST_LABEL_SENSORS = 50  # of a view. A longer list is a vocabulary, and would swamp Home Assistant
# Home Assistant would take these labels for a lack of data, which is what a cleared topic means.
_RENAMED = {"None": "none", "unknown": "Unknown", "unavailable": "Unavailable", "": "None"}

_json = partial(json.dumps, ensure_ascii=False)


class Topics:
    """For these views, each with its labels."""

    def __init__(self, broker: BrokerSettings, views: Mapping[ViewSettings, Sequence[str]]) -> None:
        self._broker, self._prefix, self.client_id = broker, broker.prefix, _identifier(broker.prefix)
        self._views = list(views)
        self.available = f"{self._prefix}/available"
        self.all_configs = f"{broker.discovery_prefix}/+/{self.client_id}/+/config"
        self.home_assistant_status = f"{broker.discovery_prefix}/status"
        announced = views.items() if broker.discovery else ()
        self._configs = dict(config for view in announced for config in self._configs_of(*view))
        self.in_use = {
            *self.retained({view.name: State(value="") for view in views}),
            *(self.of(view.name, "snapshot") for view in views if broker.pictures),
        }

    def of(self, name: str, ending: str) -> str:
        return f"{self._prefix}/{name}/{ending}"

    def retained(self, states: Mapping[str, State]) -> dict[str, str]:
        """The retained topics and payloads, in the order of publishing: a state before its availability."""
        messages, cameras = dict[str, str](), dict[str, str]()
        for view in self._views:
            state, topic = states.get(view.name, State()), partial(self.of, view.name)
            tags = {"tags": state.tags} if view.options.multi_label else {}
            if state.is_online or state.value is not None:
                held = {"reason": state.reason, "stale": state.is_stale} if state.reason else {}
                attributes = {"score": state.score, "fit": state.fit, "since": state.since}
                messages[topic("attributes")] = _json({**attributes, **held, **tags})
            if state.value is not None:
                messages |= {topic("tags"): _json(tags)} if tags else {}
                messages[topic("state")] = state.value
            messages[topic("available")] = ONLINE if state.is_online else OFFLINE
            if cameras.get(of_camera := self.of(view.camera, "available")) != ONLINE:
                cameras[of_camera] = messages[topic("available")]
        return messages | cameras | {self.available: ONLINE} | self._configs

    def left_over(self, topic: str, config: bytes) -> list[str]:
        """Of the retained topics that an earlier run announced in this `config`, those no longer in use."""
        with suppress(ValueError, TypeError, LookupError, AttributeError):
            entity = json.loads(config)
            base = entity["availability"][1]["topic"].removesuffix("/available")
            if re.fullmatch(rf"{re.escape(self._prefix)}(/[^/+#]+){{1,2}}", base):
                named = (entity.get(f"{key}_topic", "") for key in ("state", "json_attributes", "image"))
                old = [one for one in named if re.fullmatch(rf"{re.escape(base)}/\w+", one)]
                old += [f"{base}/available", f"{base.rpartition('/')[0]}/available"]
                return [one for one in (topic, *old) if one not in self.in_use]
        return []

    def _configs_of(self, view: ViewSettings, labels: Sequence[str]) -> Iterator[tuple[str, str]]:
        topic, config = partial(self.of, view.name), partial(self._config, view)
        yield config(
            "sensor",
            state_topic=topic("state"),
            value_template=f"{{{{ {_json(_RENAMED)}.get(value, value) }}}}",
            json_attributes_topic=topic("attributes"),
            icon="mdi:cctv",
        )
        yield config(
            "binary_sensor",
            "cannot tell",
            state_topic=topic("attributes"),
            value_template=_on_if("value_json.get('stale')"),
            device_class="problem",
            entity_category="diagnostic",
        )
        if self._broker.pictures:
            yield config("image", "latest event", image_topic=topic("snapshot"), content_type="image/jpeg")
        ending, test = ("tags", "in value_json.tags") if view.options.multi_label else ("state", "== value")
        for label in labels if len(labels) <= _MOST_LABEL_SENSORS else ():
            template = _on_if(f"{_json(label)} {test}")
            yield config("binary_sensor", label, "label/", state_topic=topic(ending), value_template=template)

    def _config(
        self, view: ViewSettings, component: str, name: str = "", kind: str = "", **own: str
    ) -> tuple[str, str]:
        """An entity of the camera's device. With no name at all, it is named after that."""
        key = f"{view.name}#{kind}{name}" if name else view.name
        config = {
            "name": f"{view.region_name or ''} {name}".strip() or None,
            "unique_id": f"{self.client_id}/{key}",
            **own,
            "availability": [{"topic": self.available}, {"topic": self.of(view.name, "available")}],
            "availability_mode": "all",
            "device": {
                "identifiers": [f"{self.client_id}/{view.camera}"],
                "name": view.camera,
                "manufacturer": "zsl-edge",
            },
            "origin": {"name": "zsl-edge", "sw_version": metadata.version("zsl-edge")},
        }
        topic = f"{self._broker.discovery_prefix}/{component}/{self.client_id}/{_identifier(key)}/config"
        return topic, _json(config)


def _on_if(condition: str) -> str:
    """A topic is empty as it is cleared."""
    return f"{{{{ 'ON' if value and {condition} else 'OFF' }}}}"


def _identifier(name: str) -> str:
    """Discovery allows few characters. A hash keeps apart the names that would then read alike."""
    plain = re.sub(r"[^a-zA-Z0-9_-]", "_", name)
    return name if plain == name else f"{plain}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
