"""Runs an ONNX graph of one input and one output."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol, cast

import numpy as np
from numpy.typing import NDArray

from zsl_runtime.core.arrays import Floats, is_traced
from zsl_runtime.core.errors import BundleError

Batch = NDArray[Any] | Sequence[NDArray[Any]]  # a list spares a GPU's images one copy


class Backend(Protocol):
    batch_size: int  # how many images a run is best given

    @property
    def trial_sizes(self) -> Sequence[int]:
        """The batch sizes that the probes must cover."""

    def run(self, batch: Batch) -> Floats:
        """One output row for each input row. Safe to call from several threads."""


class OnnxRuntimeCpu:
    """By default each call stays on its caller's thread: one call a core does most in a second."""

    batch_size, trial_sizes = 1, (1,)  # so that no result depends on another image

    def __init__(self, graph: Path, widen_int8: bool = False, threads: int = 1) -> None:
        import onnxruntime

        onnxruntime.disable_telemetry_events()  # the host program may have loaded it before we did
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.add_session_config_entry("session.force_spinning_stop", "1")  # between calls
        options.log_severity_level = 3
        options.add_session_config_entry("session.x64quantprecision", str(int(widen_int8)))
        try:
            self._session = onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])
        except Exception as error:  # its exception classes share no base
            raise BundleError(
                f"ONNX Runtime {onnxruntime.__version__} cannot load {graph}: {str(error).splitlines()[0]}"
            ) from error
        self._name, self._input_name = graph.name, self._session.get_inputs()[0].name

    def run(self, batch: Batch) -> Floats:
        if is_traced(batch):
            return cast(Floats, cast(Any, batch).through_graph(self._name, self.run))
        output: Floats = self._session.run(None, {self._input_name: np.asarray(batch)})[0]
        return output


def int8_saturates(check_graph: Path) -> bool:
    """On x86 without VNNI the fast int8 product saturates at 16 bits and silently gives wrong sums.

    `widen_int8` is exact there, but would halve the speed with VNNI, so the CPU is tested first.
    """
    return bool(OnnxRuntimeCpu(check_graph).run(np.full((1, 1), 255, np.uint8)).any())
