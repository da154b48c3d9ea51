"""Reads and checks a cameras.yaml, before any model is loaded."""

import os
import re
import ssl
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from zsl_edge.loading import DEFAULT_BUNDLE, PRETRAINED, Pretrained, choose_bundle
from zsl_edge.watch.camera_config import check_labels, escaped_in_address, read_cameras
from zsl_edge.watch.site import BrokerSettings, Site, View
from zsl_edge.watch.yaml_file import Readers, Setting, SettingsFile
from zsl_runtime.backends.devices import Device
from zsl_runtime.core.errors import ZslError, cause_of
from zsl_runtime.core.sizes import parse_size
from zsl_runtime.pipeline.snapshot_folder import Snapshots

_NAME = "zsl-edge"
_MODEL = ("bundle", "encoder", "device", "fast", "cache")
_PORT, _TLS_PORT = 1883, 8883


def read_site(path: Path) -> Site:
    """Raises `ZslError` with a line for each mistake."""
    file, values = SettingsFile(path), {}
    root = file.parse()
    readers: Readers = {
        "cameras": read_cameras,
        "output": Setting.path,
        "snapshots": _snapshots,
        "mqtt": _broker,
        "webhook": _webhook,
        "bundle": _bundle,
        "encoder": lambda name: name.path() if name.path().is_dir() else name.text(),
        "device": _device,
        "fast": Setting.flag,
        "cache": Setting.flag,
    }
    with file.collecting():
        values = root.read(readers, required="cameras")
    file.raise_mistakes()
    beside = file.folder / DEFAULT_BUNDLE
    model = {"bundle": beside if os.path.lexists(beside) and "encoder" not in values else PRETRAINED}
    model |= {name: values[name] for name in _MODEL if name in values}
    with root.entries().get("encoder", root).locating_errors():
        is_pretrained = isinstance(choose_bundle(model["bundle"], model.get("encoder")), Pretrained)
    outputs = map(values.get, ("output", "snapshots", "mqtt", "webhook"))
    site = Site(file, root.entries(), values["cameras"], model, *outputs)
    for view in site.views:
        with file.collecting():
            check_labels(view, is_pretrained)
            if site.snapshots and "examples" in view.options:
                _check_examples_apart(view, site.snapshots)
    file.raise_mistakes()
    return site


def _check_examples_apart(view: View, snapshots: Snapshots) -> None:
    try:
        snapshots.check_apart(view.options["examples"])
    except ZslError:
        setting = view.setting.entries().get("examples", view.setting)
        raise setting.error(
            "the examples overlap the folder of `snapshots:`, whose pictures are guesses and get deleted. "
            "To teach with snapshots, copy them to a folder beside it."
        ) from None


def _bundle(setting: Setting) -> str | Path:
    return PRETRAINED if setting.text() == PRETRAINED else setting.existing_path()


def _device(setting: Setting) -> str:
    Device.parse(name := setting.text())
    return name


def _snapshots(setting: Setting) -> Snapshots | None:
    if not setting.is_mapping:
        if setting.text().lower() in ("true", "false", "yes", "no", "on", "off"):
            raise setting.error("this takes a folder, or `folder:` and `keep:` below it.")
        return Snapshots(setting.path())
    values = setting.read({"folder": Setting.path, "keep": _size}, required="folder")
    return Snapshots(**values) if "folder" in values else None


def _size(setting: Setting) -> str:
    if not parse_size(size := setting.text(), "this"):
        raise setting.error("this takes a size above 0.")
    return size


def _webhook(setting: Setting) -> str:
    address = setting.text(escaped_in_address).strip()
    try:
        url = urlsplit(address)
        is_valid = url.scheme in ("http", "https") and url.port != 0 and _is_host(url.hostname or "")
    except ValueError:
        is_valid = False
    if not is_valid:
        raise setting.error(
            "this takes an address such as http://host:8123/path. "
            "Give a password with special characters as ${NAME}."
        )
    return address


def _is_host(text: str) -> bool:
    return bool(re.fullmatch(r"([\w-]{1,63}\.)*[\w-]{1,63}\.?|[\da-fA-F.]*(:[\da-fA-F.]*){2,}(%\w+)?", text))


def _host(setting: Setting) -> str:
    if not _is_host(host := setting.text().strip().strip("[]")):
        raise setting.error(
            "this takes only a name or an IP address. The port and the login go in other keys."
        )
    return host


def _prefix(setting: Setting) -> str:
    prefix = setting.text().strip().strip("/")
    if not (re.fullmatch(r"[^$+#][^+#]{0,200}", prefix) and prefix.isprintable()):
        raise setting.error("this takes the start of a topic, without + or #.")
    return prefix


def _broker(setting: Setting) -> BrokerSettings:
    values = setting.read(
        {
            "host": _host,
            "port": lambda port: port.whole_number(1, 65535),
            **dict.fromkeys(("username", "password"), lambda login: login.text(may_be_empty=True)),
            "tls": Setting.flag,
            **dict.fromkeys(("ca", "certificate", "key"), Setting.existing_path),
            "prefix": _prefix,
            "discovery": Setting.flag,
            "discovery_prefix": _prefix,
        },
        required="host",
    )
    has_files = bool({"ca", "certificate", "key"} & set(values))
    has_tls = values.get("tls", has_files or values.get("port") == _TLS_PORT)
    password = values.get("password") or None
    return BrokerSettings(
        values.get("host", ""),
        values.get("port", _TLS_PORT if has_tls else _PORT),
        values.get("username") or (_NAME if password else None),  # MQTT has no password without one
        password,
        _tls(setting.entries(), values) if has_tls else None,
        values.get("prefix", _NAME),
        values.get("discovery", True),
        values.get("discovery_prefix", "homeassistant"),
    )


def _tls(settings: dict[str, Setting], files: dict[str, Any]) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=files.get("ca"))
    except OSError as error:
        raise settings["ca"].error(f"this is no readable PEM certificate: {cause_of(error)}.") from None
    # On by default since Python 3.13, it refuses the authorities that brokers' guides have people make.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    if "certificate" in files:
        try:
            context.load_cert_chain(files["certificate"], files.get("key"), password="")
        except OSError as error:
            fault = f"this and its `key:` must be readable PEM files with no passphrase: {cause_of(error)}."
            raise settings["certificate"].error(fault) from None
    elif "key" in files and "certificate" not in settings:
        raise settings["key"].error("this needs a `certificate:` too.")
    return context
