"""A bundle in one line."""

from zsl_runtime.backends.devices import CPU
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import NONE_EXAMPLES, Manifest
from zsl_runtime.labels.label import NONE_LABEL


def describe_bundle(choice: object, bundle: Bundle, runs_on: object = None) -> str:
    """`runs_on` gives the device and precision, where they are not simply the bundle's."""
    manifest = bundle.manifest
    runs_on = runs_on or f"{'' if manifest.target == CPU else 'for '}{manifest.target}, {manifest.precision}"
    parts = [
        f"Bundle {choice} ({manifest.encoder.name})",
        str(runs_on),
        "fast (tokens merged)" if manifest.fast else "",
        "fast (close calls run twice)" if manifest.has_draft else "",
        describe_training(manifest),
        f"with examples of {len(manifest.examples):,} classes" if manifest.examples else "",
        f"with {NONE_LABEL} examples" if NONE_EXAMPLES in manifest.files else "",
        describe_thresholds(manifest),
    ]
    return ", ".join(filter(None, parts))


def describe_training(manifest: Manifest) -> str:
    """Empty for the pretrained model."""
    if manifest.episodic:
        return f"{manifest.method} trained on episodes of {manifest.episodic.classes:,} classes"
    if not manifest.head:
        return ""
    gate = f", {manifest.head.gate.name} gate" if manifest.head.gate else ""
    return f"{manifest.method} trained on {len(manifest.head.seen):,} classes{gate}"


def describe_thresholds(manifest: Manifest) -> str:
    """Those that export was given, if any."""
    given = {"threshold": manifest.threshold, "least confidence": manifest.min_confidence}
    return ", ".join(f"{option} {value:g}" for option, value in given.items() if value is not None)
