"""The exported fp16 graphs in a card's real fp16 arithmetic, by way of PyTorch. The weights are random."""

import shutil
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("onnx")
pytest.importorskip("safetensors")
pytest.importorskip("tokenizers")
pytest.importorskip("torch")

from random_siglip import write_random_siglip
from torch_graph import TorchGraph
from zsl_export.graphs.fp16 import convert_to_fp16
from zsl_export.model_files import ModelFiles
from zsl_export.siglip.encoders import write_fp32_image_graph
from zsl_export.siglip.weights import Siglip
from zsl_export.siglip.windows import write_window_graphs
from zsl_export.synthetic import photo_like, probe_pixels
from zsl_runtime.bundle.manifest import FP32_IMAGE_GRAPH, IMAGE_GRAPH, WINDOW_GRAPHS
from zsl_runtime.core.arrays import unit_length


def test_fp16_matches_fp32_at_any_batch_size_and_in_windows(torch_device):
    size, count = ({"width": 64, "depth": 2, "side": 116}, 8) if torch_device == "cpu" else ({}, 64)
    model = Siglip(ModelFiles(str(write_random_siglip(Path("encoder"), **size))))
    write_fp32_image_graph(model, Path(IMAGE_GRAPH), {}, lambda: None)
    side = model.image_recipe().width
    pixels = np.concatenate([probe_pixels(side), photo_like(count, side, seed=1)])[:count]

    def vectors(name, batch_size=count):
        graph = TorchGraph(name, torch_device)
        return unit_length(np.concatenate(list(map(graph.run, np.split(pixels, count // batch_size)))))

    expected = vectors(IMAGE_GRAPH)
    convert_to_fp16(Path(IMAGE_GRAPH), Path(FP32_IMAGE_GRAPH))
    write_window_graphs(Path())
    for name, batch_size in [(IMAGE_GRAPH, 1), (IMAGE_GRAPH, count), (FP32_IMAGE_GRAPH, count)]:
        found = vectors(name, batch_size)
        assert (found * expected).sum(axis=1).min() >= 0.999
        assert np.linalg.norm(found[:, None] - expected, axis=2).argmin(axis=1).tolist() == list(range(count))
    half, full = (vectors(WINDOW_GRAPHS[name]) for name in (IMAGE_GRAPH, FP32_IMAGE_GRAPH))
    assert (half * full).sum(axis=2).min() >= 0.995 and not np.array_equal(half, full)
    shutil.rmtree("encoder")
