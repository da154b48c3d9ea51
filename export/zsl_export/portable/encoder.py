"""A bundle's image encoder, in standard operators and for any batch size."""

from pathlib import Path

import onnx

from zsl_export.graphs.fp16 import convert_to_fp16
from zsl_export.model_files import ModelFiles
from zsl_export.options import SIGLIP, Precision
from zsl_export.siglip.encoders import write_fp32_image_graph
from zsl_export.siglip.weights import Siglip
from zsl_export.synthetic import are_of_one_encoder
from zsl_runtime.backends.cpu import OnnxRuntimeCpu
from zsl_runtime.bundle import Bundle
from zsl_runtime.bundle.manifest import FP32_IMAGE_GRAPH, IMAGE_GRAPH, PROBES, weights_of
from zsl_runtime.core.arrays import unit_length
from zsl_runtime.core.errors import ZslError
from zsl_runtime.core.progress import log, stage


def plain_encoder(bundle: Bundle, precision: Precision, scratch: Path, encoder: str | None = None) -> Path:
    """The graph's file. `encoder` is the model that an int8 bundle came from, if it lies elsewhere now."""
    stored, graph = bundle.manifest.precision, scratch / IMAGE_GRAPH
    if stored == Precision.INT8:
        _convert_again(bundle, graph, encoder)
    else:
        weights = bundle.verified(weights_of(IMAGE_GRAPH))
        own = bundle.verified(IMAGE_GRAPH if stored in (precision, Precision.FP32) else FP32_IMAGE_GRAPH)
        if stored == precision or precision is Precision.FP32:
            return own
        onnx.save(onnx.load(own), graph, save_as_external_data=True, location=weights.name)
    if precision is Precision.FP16:
        convert_to_fp16(graph, scratch / FP32_IMAGE_GRAPH)
    return graph


def _convert_again(bundle: Bundle, graph: Path, encoder: str | None) -> None:
    origin = bundle.manifest.encoder
    if not (encoder or origin.revision):
        raise ZslError(
            f"An int8 bundle lacks the exact weights, which are in the folder {origin.name}. "
            "Point to that with `encoder`."
        )
    log.info(f"An int8 bundle lacks the exact weights, so they are read from {encoder or origin.name}.")
    files = ModelFiles(encoder) if encoder else ModelFiles(origin.name, origin.revision)
    if files.family == SIGLIP and (model := Siglip(files)).image_recipe() == bundle.manifest.image:
        with stage("Converting the image encoder", model.vision.depth) as advance:
            write_fp32_image_graph(model, graph, {}, advance)
        probes = bundle.arrays(PROBES)
        if are_of_one_encoder(unit_length(OnnxRuntimeCpu(graph).run(probes["pixels"])), probes["vectors"]):
            return
    raise ZslError(f"{files.name} is not the encoder that the bundle was made from.")
