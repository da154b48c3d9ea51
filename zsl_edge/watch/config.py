"""Reads a cameras.yaml, and checks what its settings mean together, before any model is loaded."""

import os
import ssl
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from zsl_edge.api.bundles import DEFAULT_BUNDLE, PRETRAINED, Pretrained, choose_bundle
from zsl_edge.watch.examples import given_examples
from zsl_edge.watch.settings import CameraSection, MqttSection, ViewSection, checked_settings
from zsl_edge.watch.site import BrokerSettings, CameraSettings, Site, ViewSettings
from zsl_edge.watch.yaml_file import SettingsFile
from zsl_runtime.backends.devices import Device
from zsl_runtime.core.errors import ZslError, cause_of
from zsl_runtime.labels.label import check_encodable, without
from zsl_runtime.media.items import Feed
from zsl_runtime.media.video.tls import read_certificates
from zsl_runtime.pipeline.label_folders import view_folder
from zsl_runtime.pipeline.options import ModelOptions, Options
from zsl_runtime.pipeline.snapshot_folder import Snapshots

_TAUGHT = "taught"
_PORT, _TLS_PORT = 1883, 8883


def read_site(path: Path, secret_names: set[str] | None = None, is_being_set_up: bool = False) -> Site:
    """Raises `ZslError` with a line for each mistake."""
    top = checked_settings(file := SettingsFile(path, secret_names))
    beside = file.folder / DEFAULT_BUNDLE
    bundle = beside if os.path.lexists(beside) and not top.encoder else PRETRAINED
    model = ModelOptions.pick({"bundle": bundle} | _given(top))
    with file.place("encoder").locating_errors():
        is_pretrained = isinstance(choose_bundle(model.bundle, model.encoder), Pretrained)
    with file.checking("device"):
        Device.parse(top.device)
    with file.place("snapshots").locating_errors():
        snapshots = Snapshots(**dict(top.snapshots), by_camera=True) if top.snapshots else None
    taught = top.taught or file.folder / _TAUGHT
    if top.snapshots and os.path.realpath(str(top.snapshots.folder)) == os.path.realpath(taught):
        file.place("snapshots").note("this is the folder of `taught:`, which must not hold guesses.")
    cameras = [_camera(file, name, camera, taught) for name, camera in top.cameras.items()]
    broker = _broker(file, top.mqtt) if top.mqtt else None
    fixed = vars(model) | {name: getattr(top, name) for name in ("output", "snapshots", "mqtt", "webhook")}
    site = Site(file, cameras, model, top.output, snapshots, broker, top.webhook, fixed, is_being_set_up)
    for view in site.views:
        with file.checking(*view.keys):
            _check_view(site, view, is_pretrained)
    file.raise_mistakes()
    return site


def _camera(file: SettingsFile, name: str, camera: CameraSection, taught: Path) -> CameraSettings:
    """A region inherits what it does not set."""
    if camera.regions and camera.box:
        file.place("cameras", name, "box").note("a camera with regions has no box. Give one to each region.")
    if isinstance(camera.verify, Path):
        with file.checking("cameras", name, "verify"):
            read_certificates(camera.verify)
    views, inherited = [], _options(file, camera, "cameras", name)
    for region_name, section in camera.regions.items() or [("", camera)]:
        keys = ("cameras", name, "regions", region_name) if region_name else ("cameras", name)
        options = inherited | _options(file, section, *keys)
        box = section.box and replace(section.box, name=region_name or None)
        hold, own = options.get("hold", camera.hold), taught / view_folder(name, region_name)
        views.append(ViewSettings(name, box, _picked(options), keys, hold, own))
    is_recording = isinstance(camera.source, Path)
    if camera.headers and (is_recording or not camera.source.lower().startswith("http")):
        file.place("cameras", name, "headers").note("these need an http:// or https:// `source:`.")
    feed = Feed(name, str(camera.source), True, camera.verify, tuple(camera.headers.items()), is_recording)
    return CameraSettings(feed, views, _picked(inherited))


def _picked(options: dict[str, Any]) -> Options:
    is_file = isinstance(labels := options.get("labels"), Path)
    return Options.pick(options | {"labels": None, "classes": labels} if is_file else options)


def _options(file: SettingsFile, section: ViewSection, *keys: str) -> dict[str, Any]:
    if section.labels and section.classes:
        file.place(*keys, "classes").note("give `labels:` or `classes:`, not both.")
    return {"labels" if name == "classes" else name: value for name, value in _given(section).items()}


def _given(section: BaseModel) -> dict[str, Any]:
    return {name: value for name, value in section if name in section.model_fields_set}


def _check_view(site: Site, view: ViewSettings, is_pretrained: bool) -> None:
    """What needs both the labels and the examples. Another bundle may have labels of its own."""
    labels, examples = view.options.request().labels, view.options.examples
    with (place := site.file.place(*view.keys, "examples")).locating_errors():
        photos = given_examples(view)
    if is_pretrained:
        if not (labels or photos.classes):
            if not site.is_being_set_up:
                raise ZslError("this needs `labels:` or `examples:`. To try some on a page, add --port 8080.")
            site.unlabelled.add(view.name)
        with site.file.place(*view.keys, "labels").locating_errors():
            check_encodable(without(labels, photos.classes))
    if site.snapshots and examples:
        try:
            site.snapshots.check_apart(examples)
        except ZslError:
            raise place.error(
                "the examples overlap the folder of `snapshots:`, whose pictures are guesses and get "
                "deleted. To teach with snapshots, copy them to a folder beside it."
            ) from None


def _broker(file: SettingsFile, mqtt: MqttSection) -> BrokerSettings:
    implies_tls = bool(mqtt.ca or mqtt.certificate or mqtt.key or mqtt.port == _TLS_PORT)
    has_tls = mqtt.tls if "tls" in mqtt.model_fields_set else implies_tls
    return BrokerSettings(
        mqtt.host,
        mqtt.port or (_TLS_PORT if has_tls else _PORT),
        mqtt.username or ("zsl-edge" if mqtt.password else None),  # MQTT has no password without one
        mqtt.password or None,
        _tls(file, mqtt) if has_tls else None,
        mqtt.prefix,
        mqtt.discovery,
        mqtt.discovery_prefix,
        mqtt.pictures,
    )


def _tls(file: SettingsFile, mqtt: MqttSection) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=mqtt.ca)
    except OSError as error:
        raise file.place("mqtt", "ca").error(
            f"this is no readable PEM certificate: {cause_of(error)}."
        ) from None
    # On by default since Python 3.13, it refuses the authorities that brokers' guides have people make.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if mqtt.certificate:
        try:
            context.load_cert_chain(mqtt.certificate, mqtt.key, password="")
        except OSError as error:
            fault = f"this and its `key:` must be readable PEM files with no passphrase: {cause_of(error)}."
            file.place("mqtt", "certificate").note(fault)
    elif mqtt.key:
        file.place("mqtt", "key").note("this needs a `certificate:` too.")
    return context
