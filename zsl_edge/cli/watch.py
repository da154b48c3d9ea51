"""`zsl-edge watch`. What it runs is imported only then, so that other commands start no slower."""

from pathlib import Path
from typing import Annotated

from zsl_edge.cli.options import paths, reworded
from zsl_runtime.backends.wheels import require_extra
from zsl_runtime.core.declarations import Limits, Option
from zsl_runtime.core.errors import ZslError

_PAGE, _LOOPBACK = "Set-up page", "127.0.0.1"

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
    port: Annotated[
        int | None, Option(_PAGE, "N", Limits(0, 65535)), "Serve a page on which to try regions and teach."
    ] = None,
    host: Annotated[
        str, Option(_PAGE, "ADDRESS"), "Where the page listens. Beyond loopback it needs ZSL_EDGE_TOKEN."
    ] = _LOOPBACK,
) -> None:
    """Watch cameras that each have their own labels, and send the events to a file, MQTT and a webhook.

    FILE is YAML. It runs until Ctrl-C or SIGTERM, and waits for any camera, broker or disk that fails.
    """
    require_extra("watch", "paho", "pydantic", *(() if port is None else ("starlette", "uvicorn")))
    if port is None and host != _LOOPBACK:
        raise ZslError("--host is for the page, so it needs --port.")
    from zsl_edge.cli.watching import watch_site

    watch_site(file, duration, port, host)
