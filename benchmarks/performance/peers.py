"""The same model on other runtimes. Each peer maps batches of normalised pixels to batches of vectors."""

import logging
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path

# No usage reports: OpenVINO falls back to a stub without its telemetry package, and NNCF has a switch.
sys.modules["openvino_telemetry"] = None
os.environ.update(NNCF_CI="1", ORT_DISABLE_TELEMETRY="1", HF_HUB_DISABLE_TELEMETRY="1")

import nncf
import numpy as np
import onnxruntime
import openvino
import torch
from transformers import AutoModel

from zsl_export.options import DEFAULT_ENCODER, DEFAULT_REVISION
from zsl_runtime.core.parallel import allowed_cores, map_in_order

Peer = Callable[[Iterable[np.ndarray]], Iterator[np.ndarray]]

STOCK, INT8_WEIGHTS, CALIBRATED = "stock.onnx", "int8_weights.xml", "calibrated.xml"


class ImageTower(torch.nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.tower = AutoModel.from_pretrained(DEFAULT_ENCODER, revision=DEFAULT_REVISION).vision_model
        self.eval()

    def forward(self, pixels: torch.Tensor) -> torch.Tensor:
        return self.tower(pixel_values=pixels).pooler_output


def export_stock_onnx(path: Path) -> None:
    example = (torch.zeros(2, 3, 224, 224),)
    torch.onnx.export(
        ImageTower(), example, path, input_names=["pixels"], dynamic_shapes=({0: "batch"},), verbose=False
    )


def prepare(folder: Path, calibration: Callable[[], Iterable[np.ndarray]]) -> None:
    """Writes the models that `folder` lacks. `calibration` gives batches of one image."""
    nncf.set_log_level(logging.ERROR)
    read = partial(openvino.Core().read_model, folder / STOCK)
    with redirect_stdout(sys.stderr):
        if not (folder / STOCK).exists():
            export_stock_onnx(folder / STOCK)
        if not (folder / INT8_WEIGHTS).exists():
            model = nncf.compress_weights(read(), mode=nncf.CompressWeightsMode.INT8_ASYM)
            openvino.save_model(model, folder / INT8_WEIGHTS, compress_to_fp16=False)
        if not (folder / CALIBRATED).exists():
            images = nncf.Dataset(list(calibration()))
            model = nncf.quantize(read(), images, model_type=nncf.ModelType.TRANSFORMER)
            openvino.save_model(model, folder / CALIBRATED, compress_to_fp16=False)


def pytorch_bf16() -> Peer:
    tower = ImageTower().to(torch.bfloat16)

    @torch.inference_mode()
    def run(batch: np.ndarray) -> np.ndarray:
        return tower(torch.from_numpy(batch).to(torch.bfloat16)).float().numpy()

    return lambda batches: map(run, batches)


def onnx_runtime(graph: Path, one_run_a_core: bool) -> Peer:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1 if one_run_a_core else allowed_cores()
    session = onnxruntime.InferenceSession(graph, options)
    spread = map_in_order if one_run_a_core else map
    return lambda batches: spread(lambda batch: session.run(None, {"pixels": batch})[0], batches)


def open_vino(graph: Path, batch_size: int) -> Peer:
    """Static shapes and one stream a core, which is how it runs fastest."""
    core = openvino.Core()
    model = core.read_model(graph)
    model.reshape([batch_size, 3, 224, 224])
    config = {"NUM_STREAMS": allowed_cores()}
    if graph.name == INT8_WEIGHTS:
        config |= {"INFERENCE_PRECISION_HINT": "f32", "DYNAMIC_QUANTIZATION_GROUP_SIZE": 64}
    requests = openvino.AsyncInferQueue(core.compile_model(model, "CPU", config))

    def run(batches: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
        outputs = {}
        requests.set_callback(
            lambda request, index: outputs.update({index: request.get_output_tensor().data.copy()})
        )
        for index, batch in enumerate(batches):
            requests.start_async([batch], index)
        requests.wait_all()
        return (outputs[index] for index in sorted(outputs))

    return run
