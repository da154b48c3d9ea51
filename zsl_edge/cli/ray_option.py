"""What `--ray` goes with. Ray and pyarrow are imported only past these checks."""

from collections.abc import Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import typer

from zsl_runtime.core.errors import ZslError
from zsl_runtime.media.detections.file import Detections

_REFUSED = {
    "adapt": "needs every image's vector in one place",
    "report": "is made on one machine",
    "sort_into": "is done on one machine",
    "snapshots": "are saved on one machine",
    "duration": "is for cameras",
}


def hand_to_ray(
    context: typer.Context,
    address: str,
    sources: Sequence[str],
    options: Mapping[str, Any],
    detections: Detections | None,
) -> None:
    """`options` are the keyword arguments of `Classifier`."""
    given = context.params
    for name, reason in _REFUSED.items():
        if given.get(name):
            raise ZslError(f"--{name.replace('_', '-')} {reason}, so it cannot go with --ray.")
    if not given["destination"]:
        raise ZslError("--ray needs --output DIR: a folder that every node can write, for Parquet parts.")
    if not (find_spec("ray") and find_spec("pyarrow")):
        raise ZslError(
            '--ray needs the ray extra on every node. Run pip install ".[ray]" in the folder of zsl-edge.'
        )
    from zsl_edge.cli.cluster import classify_on_ray

    output = (context.obj or {}).get(given["destination"], given["destination"])
    run_options = {name: given[name] for name in ("fps", "events", "min_box_confidence")}
    run_options["reuse"] = not given["no_reuse"]
    run_options["boxes"] = given["boxes"] and Path(given["boxes"])
    run_options["region"] = list(given["region"] or ()) or None
    classify_on_ray(address, sources, output, options, run_options, detections)
