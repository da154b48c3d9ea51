"""`zsl-edge watch`. What it runs is imported only then, so that other commands start no slower."""

from pathlib import Path
from typing import Annotated

from zsl_edge.cli.options import paths, reworded
from zsl_runtime.backends.wheels import require_extra

EXAMPLES = """Example of cameras.yaml, in which ${NAME} is read from the environment:

output: events.jsonl
mqtt:
  host: 127.0.0.1
cameras:
  drive:
    source: rtsp://viewer:${PASSWORD}@camera/1
    labels: \\[car, person]

docs/reference/watch.md lists every setting.
"""


def watch(
    file: Annotated[Path, paths("FILE")],
    duration: Annotated[float | None, reworded("duration", ""), "Stop after this long."] = None,
) -> None:
    """Watch cameras that each have their own labels, and send the events to a file, MQTT and a webhook.

    FILE is YAML. It runs until Ctrl-C or SIGTERM, and waits for any camera, broker or disk that fails.
    """
    require_extra("watch", "paho", "pydantic")
    from zsl_edge.cli.watching import watch_site

    watch_site(file, duration)
