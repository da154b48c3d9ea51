"""What `zsl-edge export` says about what it has written."""

from pathlib import Path
from typing import TYPE_CHECKING

from zsl_edge.api.bundles import describe_thresholds, describe_training
from zsl_edge.cli.terminal import flags, say
from zsl_runtime.backends.choice import open_on_gpu
from zsl_runtime.backends.devices import CPU, TENSORRT, Device
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import NONE_EXAMPLES
from zsl_runtime.core.declarations import respelt
from zsl_runtime.core.display import counted
from zsl_runtime.core.errors import DeviceError
from zsl_runtime.encoders.label_vectors import default_labels
from zsl_runtime.labels.label import NONE_LABEL, without

if TYPE_CHECKING:
    from zsl_export.portable.folder import Portable

_NAMES_SHOWN = 10


def describe_portable(folder: Path, made: "Portable") -> list[str]:
    manifest, recipe = made.manifest, made.recipe
    details = [manifest.encoder.name, made.precision.value, counted(made.label_count, "label")]
    details += [describe_training(manifest), describe_thresholds(manifest)]
    fitted = "squashed to" if recipe.shortest_edge is None else "cropped at the centre to"
    return [
        f"Wrote {folder} ({made.size_bytes / 1e6:,.0f} MB): {', '.join(filter(None, details))}.",
        f"Its model.onnx takes RGB pixels, {fitted} {recipe.width} x {recipe.height} ({recipe.resample}, "
        "antialiased), and gives scores, fits and label.",
        "Not in the graph: decoding and resizing, a row's reason, --multi-label, --motion and --fast.",
    ]


def describe_export(bundle: Bundle, start: Bundle | Path | None) -> list[str]:
    """`start` is the bundle or the checkpoint that it was made from, if any."""
    manifest = bundle.manifest
    megabytes = sum(record.size_bytes for record in manifest.files.values()) / 1e6
    labels = default_labels(bundle)
    takes = f"{counted(len(labels), 'label')} baked in" if manifest.labels else "takes new labels"
    if manifest.examples:
        takes += f", with examples of {counted(len(manifest.examples), 'class')}"
    if NONE_EXAMPLES in manifest.files:
        takes += f", with {NONE_LABEL} examples"
    fast = "fast, " if manifest.was_exported_fast else ""
    lines = [
        f"Wrote {bundle.folder} ({megabytes:,.0f} MB): {manifest.encoder.name}, "
        f"{manifest.precision} for {manifest.target}, {fast}{takes}."
    ]
    if isinstance(start, Bundle):
        added = [label.name for label in without(labels, default_labels(start))]
        shown = ", ".join(added[:_NAMES_SHOWN]) + (", ..." if added[_NAMES_SHOWN:] else "")
        gain = f"gained {counted(len(added), 'label')}: {shown}" if added else "has no new label"
        lines.append(f"It started from {start.folder}, and {gain}.")
    elif training := describe_training(manifest):
        lines.append(f"It holds {start}: {training}.")
    else:
        lines.append("It holds the pretrained model, which needs no training.")
    if defaults := describe_thresholds(manifest):
        lines.append(f"Its defaults: {defaults}.")
    if manifest.episodic:
        lines.append("It knows a label only by its --examples.")
    return lines


def try_on_gpu(bundle: Bundle) -> None:
    """Builds the engine ahead. The bundle is good whatever happens: it may be meant for another machine."""
    target = bundle.manifest.target
    if target == CPU or not bundle.manifest.image:
        return
    try:
        if not Device().gpu():
            builds = " The first run on a GPU builds its engine." if target == TENSORRT else ""
            say(f"There is no GPU here to try it on.{builds}")
            return
        checked = open_on_gpu(bundle, Device(target))
        say(f"It reproduces its probes on {checked} (cosine {checked.cosine:.5f}).")
    except DeviceError as error:
        say(respelt(f"It does not run with {target} on this machine: {error}.", flags), style="yellow")
