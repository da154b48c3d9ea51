"""A bundle in one line."""

from pathlib import Path

from zsl_runtime.backends.devices import CPU
from zsl_runtime.bundle import Bundle


def describe_bundle(choice: str | Path, bundle: Bundle, runs_on: object = None) -> str:
    """`runs_on` gives the device and precision, where they are not simply the bundle's."""
    manifest = bundle.manifest
    runs_on = runs_on or f"{'' if manifest.target == CPU else 'for '}{manifest.target}, {manifest.precision}"
    training = (
        f"{manifest.method} trained on {len(manifest.head.seen):,} classes" if manifest.head else "untrained"
    )
    if manifest.episodic:
        training = f"{manifest.method} trained on episodes of {manifest.episodic.classes:,} classes"
    if manifest.head and manifest.head.gate:
        training += f", {manifest.head.gate.name} gate"
    if manifest.examples:
        training += f", with examples of {len(manifest.examples):,} classes"
    fast = ", fast (tokens merged)" if manifest.fast else ""
    return f"Bundle {choice} ({manifest.encoder.name}), {runs_on}{fast}, {training}"
