"""No engine runs here, so these hold the container files to the names that the code uses."""

import re
import shutil
from pathlib import Path

import yaml
from typer.main import get_command

from zsl_edge.cli.app import app
from zsl_edge.watch.config import read_site
from zsl_runtime.core.heartbeat import HEARTBEAT_VARIABLE

ROOT = Path(__file__).parents[2]


def test_the_image_checks_the_heartbeat_and_is_given_every_package():
    assert (ROOT / "Containerfile").read_text().count(HEARTBEAT_VARIABLE) == 2
    packages = re.search(r"^packages = (.*)", (ROOT / "pyproject.toml").read_text(), re.MULTILINE)[1]
    sent = (ROOT / ".dockerignore").read_text().splitlines()
    assert all(f"!{Path(package).parts[0]}" in sent for package in yaml.safe_load(packages))


def test_compose_starts_watch_with_real_options_and_its_broker(monkeypatch):
    services = yaml.safe_load((ROOT / "compose/compose.yaml").read_text())["services"]
    name, *arguments = services["watch"]["command"]
    file = get_command(app).commands[name].make_context(name, arguments).params["file"]
    monkeypatch.setenv("MQTT_PASSWORD", "secret")
    monkeypatch.setenv("DRIVE_CAMERA", "rtsp://127.0.0.1/drive")
    broker = read_site(Path(shutil.copy(ROOT / "compose/site" / file, "."))).broker
    assert f"{broker.port}:{broker.port}" in services[broker.host]["ports"]
    assert f'{broker.username} "$$MQTT_PASSWORD"' in services[broker.host]["command"][-1]
