"""`zsl-edge doctor`."""

import json
from dataclasses import asdict
from typing import Annotated

import typer

from zsl_edge.api.bundles import choose_bundle
from zsl_edge.cli.diagnosis import BackendResult, Diagnosis, diagnose
from zsl_edge.cli.options import AsJson, taking
from zsl_edge.cli.terminal import counted, flags
from zsl_runtime.core.declarations import respelt
from zsl_runtime.core.display import printable
from zsl_runtime.pipeline.options import Options


def doctor(options: Annotated[Options, taking("bundle", "encoder")], as_json: AsJson = False) -> None:
    """Check the installation, and try the model on every device.

    Like classify, it may first download the model and build TensorRT engines.

    Exit status: 1 if it finds a problem.
    """
    found = diagnose(choose_bundle(options.bundle, options.encoder))
    found.problems[:] = [respelt(problem, flags) for problem in found.problems]
    print(json.dumps(asdict(found)) if as_json else "\n".join(map(printable, _lines(found))))
    if found.problems:
        raise typer.Exit(1)


def _lines(found: Diagnosis) -> list[str]:
    lines = [f"Python {found.python} on {found.platform}, {counted(found.cores, 'core')}"]
    lines += [f"  {name:<18}{version}" for name, version in found.packages.items()]
    lines += [""] + [
        f"GPU {gpu.index}: {gpu.name}, {gpu.memory_bytes / 2**30:.0f} GiB, "
        f"compute capability {gpu.capability}, driver for CUDA {gpu.driver_cuda}"
        for gpu in found.gpus
    ]
    if not found.gpus:
        lines.append("No NVIDIA GPU is visible.")
    if found.backends:
        encoder = f" ({found.encoder})" if found.encoder else ""
        lines += ["", f"The image encoder of the bundle {found.bundle}{encoder}:"]
        lines.append(f"  {'device':<12}{'precision':<11}{'probe cosine':<14}images/s")
        lines += [f"  {result.device:<12}{_outcome(result)}" for result in found.backends]
    if found.large_searches:
        lines += ["", "Searches among thousands of labels:"]
        lines += [
            f"  {name:<12}{f'not on the GPU: {fault}' if fault else 'on the GPU'}"
            for name, fault in found.large_searches.items()
        ]
    problems = [line for problem in found.problems for line in f"Problem: {problem}".split("\n")]
    return [*lines, "", *(problems or ["No problems found."])]


def _outcome(result: BackendResult) -> str:
    if not result.usable:
        return f"not usable: {' '.join(str(result.error).split())}"
    return f"{result.precision:<11}{result.probe_cosine:<14.5f}{result.images_per_second:,.1f}"
