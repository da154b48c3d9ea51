"""The portable graph's images/s beside its bare encoder's, on plain ONNX Runtime, in alternating runs."""

import argparse
import time
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from benchmarks import common

BATCH_SIZES, ROUNDS = (1, 8), 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("portable", type=Path, help="a folder that `export --portable` wrote")
    parser.add_argument("--provider", default="CPUExecutionProvider")
    given = parser.parse_args()
    onnxruntime.disable_telemetry_events()
    whole = onnx.shape_inference.infer_shapes(onnx.load(given.portable / "model.onnx"))
    vectors = next(node.output[0] for node in whole.graph.node if node.output[0].endswith("/vectors"))
    bare = onnx.utils.Extractor(whole).extract_model(["pixels"], [vectors])
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or each would slow the other
    sessions = [
        onnxruntime.InferenceSession(model.SerializeToString(), options, [given.provider])
        for model in (bare, whole)
    ]

    def seconds(session: onnxruntime.InferenceSession, pixels: np.ndarray) -> float:
        started = time.perf_counter()
        session.run(None, {"pixels": pixels})
        return time.perf_counter() - started

    def row(size: int) -> list[object]:
        shape = size, *sessions[0].get_inputs()[0].shape[1:]
        pixels = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
        rates = size / np.median([[seconds(one, pixels) for one in sessions] for _ in range(ROUNDS)], axis=0)
        return [size, *(f"{rate:.1f}" for rate in rates), f"{rates[1] / rates[0]:.3f}"]

    print(sessions[0].get_providers()[0])
    common.print_table(["Batch", "Encoder, images/s", "Portable graph", "Ratio"], map(row, BATCH_SIZES))


if __name__ == "__main__":
    main()
