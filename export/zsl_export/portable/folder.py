"""Writes the folder of `export --portable`. docs/reference/portable.md describes its files."""

import json
import shutil
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path

import onnx

from zsl_export.options import Precision
from zsl_export.portable.encoder import plain_encoder
from zsl_export.portable.graph import own_decider, whole_graph
from zsl_export.portable.triton import triton_config
from zsl_export.staging import staged_folder
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.checksummed import FolderKind
from zsl_runtime.bundle.manifest import ImageRecipe, Manifest, weights_of
from zsl_runtime.core.errors import ZslError
from zsl_runtime.core.progress import log

MODEL, LABELS, PREPROCESSING = "model.onnx", "labels.txt", "preprocessing.json"
_TRITON, _TRITON_MODEL = "triton", "triton/classifier"
_TRITON_CONFIG = f"{_TRITON_MODEL}/config.pbtxt"
# Where Triton wants to find the same files.
_TWINS = {
    LABELS: f"{_TRITON_MODEL}/{LABELS}",
    **{name: f"{_TRITON_MODEL}/1/{name}" for name in (MODEL, weights_of(MODEL))},
}
_MOST_BYTES_IN_ONE_FILE = 2 * 10**9  # protobuf ends at 2 GiB

PORTABLE = FolderKind(
    noun="portable model",
    command="export",
    record_name=PREPROCESSING,
    format_version=1,
    telltale_files=frozenset({PREPROCESSING, MODEL}),
    other_files=frozenset(
        {_TRITON, _TRITON_MODEL, f"{_TRITON_MODEL}/1", _TRITON_CONFIG, *_TWINS, *_TWINS.values()}
    ),
)


@dataclass(frozen=True)
class Portable:
    manifest: Manifest  # of the bundle that it was made from
    label_count: int
    recipe: ImageRecipe
    precision: Precision
    size_bytes: int


def export_portable(
    target: Path,
    export: Callable[[Path], Bundle],
    precision: Precision | None = None,
    encoder: str | None = None,
) -> Portable:
    """`export` gives the bundle, which it may write to the scratch folder that it is given.

    By default the graph is in fp16 if the bundle is, and else in fp32.
    """
    with staged_folder(target, PORTABLE) as folder:
        bundle = export(folder.with_name("source"))
        manifest = bundle.manifest
        if not (recipe := manifest.image):
            raise ZslError(
                "This model was trained on ready-made features, so no graph can start from pixels."
            )
        if manifest.episodic and not manifest.examples:
            raise ZslError("This model knows a label only by its examples. Give them with `examples`.")
        is_half = (precision or manifest.precision) == Precision.FP16
        if is_half and manifest.precision == Precision.FP32 and not manifest.names:
            log.warning(f"The graph stays in fp32, as {manifest.encoder.name} is in the bundle.")
            is_half = False  # rounding would move a zoom net's square
        precision = Precision.FP16 if is_half else Precision.FP32

        head = (decider := own_decider(bundle)).head
        model = whole_graph(bundle, decider, plain_encoder(bundle, precision, folder.parent, encoder))
        size = sum(len(tensor.raw_data) for tensor in model.graph.initializer)
        is_large = size > _MOST_BYTES_IN_ONE_FILE
        onnx.save(model, folder / MODEL, save_as_external_data=is_large, location=weights_of(MODEL))
        # A name from a table's cell may have several lines.
        lines = (" ".join(label.name.splitlines()) for label in head.labels)
        (folder / LABELS).write_bytes("".join(f"{line}\n" for line in lines).encode())
        (folder / PREPROCESSING).write_text(
            json.dumps({"channels": "RGB", **asdict(recipe)}, indent=2) + "\n"
        )
        _add_triton_repository(folder, triton_config(recipe, len(head.labels), LABELS))
    return Portable(manifest, len(head.labels), recipe, precision, size)


def _add_triton_repository(folder: Path, config: str) -> None:
    (folder / _TWINS[MODEL]).parent.mkdir(parents=True)
    (folder / _TRITON_CONFIG).write_text(config)
    for name in filter(lambda name: (folder / name).exists(), _TWINS):
        try:  # a symbolic link would lead out of the folder that a container mounts
            (folder / _TWINS[name]).hardlink_to(folder / name)
        except OSError:  # FAT, and some network shares
            shutil.copyfile(folder / name, folder / _TWINS[name])
