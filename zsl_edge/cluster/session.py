"""Joins a Ray cluster, or starts one on this machine, without the traffic that Ray has by default."""

import logging
import os
import socket
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any
from unittest import mock
from urllib.parse import urlsplit

from zsl_runtime.core.errors import ZslError, cause_of

LOCAL, AUTO = "local", "auto"

# Ray reads these as it is imported, and the processes that it starts inherit them.
_SWITCHES = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_DATA_USAGE_DISABLED": "1",
    "RAY_USAGE_STATS_REPORT_URL": "",  # even with reports off, a head reports that they are
    # Despite its name it holds on Linux: nodes started here listen on loopback, and Ray does not look up
    # its own address by opening a route to 8.8.8.8. A cluster that is joined keeps its addresses.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # Under `uv run`, Ray would upload the working folder, photos and all, and have each node fetch packages.
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",
}
# With a TPU in the machine, Ray would ask Google's metadata server what kind it is.
QUIET_NODE: dict[str, Any] = {"include_dashboard": False, "resources": {"TPU": 0}}
_CONNECT_SECONDS = 5


@contextmanager
def without_telemetry() -> Iterator[None]:
    """Enter it before Ray is imported, and start nodes inside it."""
    os.environ.update(_SWITCHES)
    os.environ.setdefault("RAY_BACKEND_LOG_LEVEL", "fatal")  # it prints harmless things as errors
    from ray._private.node import Node

    # Ray starts the dashboard's process even without a dashboard. It then asks three clouds' metadata
    # servers where it runs, whether or not reports are off, and no setting prevents that. The method
    # is private, so pyproject.toml admits only the releases of Ray that this was checked against.
    with mock.patch.object(Node, "start_api_server"):
        yield


def check_address(address: str) -> None:
    """Ray would take most of a minute to give up on a wrong address."""
    if address in (LOCAL, AUTO):
        return
    try:
        parts = urlsplit(f"//{address}")
        if parts.path or not (parts.hostname and parts.port):
            raise ValueError
        socket.create_connection((parts.hostname, parts.port), _CONNECT_SECONDS).close()
    except ValueError:
        raise ZslError(
            "--ray takes the head's HOST:PORT, such as 10.0.0.5:6379, or auto for the cluster that this "
            "machine is in, or local to start one here."
        ) from None
    except OSError as error:
        raise ZslError(f"No Ray cluster answers at {address}: {cause_of(error)}.") from error


@contextmanager
def connected(address: str) -> Iterator[None]:
    if address != LOCAL:  # else 20 long tries of a port that is not Ray's, or of a cluster that has ended
        os.environ.setdefault("RAY_NUM_REDIS_GET_RETRIES", "1")
    with without_telemetry(), warnings.catch_warnings():
        import ray
        import ray.data

        warnings.simplefilter("ignore")  # Ray's advice is for its programmers
        for name in ("ray", "ray.data"):  # its log files keep everything
            for handler in logging.getLogger(name).handlers:
                if type(handler).__name__ != "SessionFileHandler":
                    handler.setLevel(logging.CRITICAL)
        try:
            options = QUIET_NODE if address == LOCAL else {}
            ray.init(address, log_to_driver=False, configure_logging=False, **options)
        except ray.exceptions.AuthenticationError as error:
            raise ZslError(
                f"The Ray cluster ({address}) needs its access token in ~/.ray/auth_token. "
                "If it was started without one, set RAY_AUTH_MODE=disabled."
            ) from error
        except (ConnectionError, RuntimeError, ValueError, ray.exceptions.RayError) as error:
            cause = cause_of(error).splitlines()[0].partition(". ")[0].rstrip(".")
            raise ZslError(
                f"Cannot use the Ray cluster ({address}): {cause}. "
                "Run this on one of its nodes, or use --ray local."
            ) from error
        try:
            yield
        finally:
            ray.shutdown()
