"""An encoder with its zoom net, as a scratch bundle. Training embeds with it, and export copies it."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from safetensors.torch import load_file

from zsl_edge.training.zoom.network import ZoomedEncoder, ZoomNet
from zsl_export.backbones.encoders import write_module
from zsl_export.backbones.module import Backbone
from zsl_export.exporter import finish_encoder
from zsl_export.model_files import ModelFiles
from zsl_export.options import Precision
from zsl_runtime.bundle import Bundle
from zsl_runtime.encoders.image import image_recipe


def load_zoomed(files: ModelFiles, zoom_weights: Path) -> ZoomedEncoder:
    weights = load_file(zoom_weights)
    zoom = ZoomNet(len(weights["interest"]))
    zoom.load_state_dict(weights)
    return ZoomedEncoder(Backbone(files), zoom)


@contextmanager
def zoomed_bundle(plain: Bundle, encoder: ZoomedEncoder) -> Iterator[Bundle]:
    with tempfile.TemporaryDirectory(prefix="zsl-edge-") as scratch:
        write_module(encoder, image_recipe(plain), Path(scratch))
        # Never in fp16, whose rounding moves the square enough to change the second scale's features.
        manifest = replace(plain.manifest, precision=Precision.FP32.value)
        yield Bundle(Path(scratch), finish_encoder(Path(scratch), manifest))
