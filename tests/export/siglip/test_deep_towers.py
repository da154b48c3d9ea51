import numpy as np
import onnx
import pytest

from random_siglip import write_random_siglip
from zsl_export.exporter import export_untrained
from zsl_export.options import ExportOptions
from zsl_runtime.bundle.manifest import IMAGE_GRAPH, PROBES
from zsl_runtime.encoders.image import ImageEncoder


@pytest.mark.parametrize(("depth", "in_fp32"), [(12, 0), (13, 2)])
def test_only_a_deep_tower_keeps_its_first_blocks_in_fp32(depth, in_fp32, tmp_path):
    encoder = write_random_siglip(tmp_path / "encoder", width=64, depth=depth, side=32)
    bundle = export_untrained(tmp_path / "bundle", ExportOptions(str(encoder)))
    graph = onnx.load(bundle.folder / IMAGE_GRAPH, load_external_data=False).graph
    mlp_types = [weight.data_type for weight in graph.initializer if sorted(weight.dims) == [64, 256]]
    assert mlp_types.count(onnx.TensorProto.FLOAT) == 2 * in_fp32

    probes, images = np.load(bundle.folder / PROBES), ImageEncoder(bundle)
    for pixels, expected in zip(probes["pixels"], probes["vectors"], strict=True):
        assert images.encode(pixels) @ expected > 0.995
