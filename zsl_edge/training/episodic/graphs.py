"""An episodic checkpoint's networks, ready for export."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import torch
from safetensors.torch import load_file

from zsl_edge.training.checkpoint import EpisodicRecord
from zsl_edge.training.core.task import MethodGraph
from zsl_edge.training.episodic import CONV4, ImageKind
from zsl_edge.training.episodic.conv4 import Conv4, image_recipe
from zsl_edge.training.episodic.network import EpisodicHead
from zsl_export.backbones.encoders import write_module
from zsl_export.exporter import bare_manifest, finish_encoder
from zsl_export.options import Precision
from zsl_export.trained import Graphs
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import CLASS_HEAD_GRAPH, IMAGE_HEAD_GRAPH, PAIR_GRAPH, EncoderOrigin


def load_network(record: EpisodicRecord, weights: Path) -> EpisodicHead:
    settings = record.settings
    head = EpisodicHead(
        record.method, settings["feature_size"] if record.encoder else ImageKind(settings["images"])
    )
    head.load_state_dict(load_file(weights))
    return head.eval()


def head_graphs(record: EpisodicRecord, weights: Path) -> Graphs:
    head = load_network(record, weights)
    size = head.embed_images(torch.ones(1, head.size)).shape[1]
    pair = MethodGraph(head.comparer, lambda own, pairs: own.compare(pairs[:, :size], pairs[:, size:]))
    return {
        IMAGE_HEAD_GRAPH: (MethodGraph(head, EpisodicHead.embed_images), head.size),
        CLASS_HEAD_GRAPH: (MethodGraph(head, EpisodicHead.embed_examples), head.size),
        PAIR_GRAPH: (pair, 2 * size),
    }


@contextmanager
def conv4_bundle(record: EpisodicRecord, weights: Path) -> Iterator[Bundle]:
    """The encoder alone, in a scratch folder."""
    kind = ImageKind(record.settings["images"])
    encoder, recipe = Conv4(kind).eval(), image_recipe(kind)
    encoder.load_state_dict(load_file(weights))
    with tempfile.TemporaryDirectory(prefix="zsl-edge-") as scratch:
        write_module(encoder, recipe, Path(scratch))
        manifest = bare_manifest(EncoderOrigin(CONV4, None), Precision.FP32, recipe)
        yield Bundle(Path(scratch), finish_encoder(Path(scratch), manifest))
