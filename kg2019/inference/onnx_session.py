"""Inference sessions for exported graphs. No other module imports ONNX Runtime."""

import os
from collections.abc import Sequence

from kg2019.storage.model_directory import WEIGHTS, ModelDirectory, get_graph_filenames
from kg2019.types import Arrays, Runner

# ONNX Runtime sends telemetry unless this is set before its first import. Its API switch takes effect too late.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"

import onnxruntime


class OnnxSession:
    """A single-threaded session. One batch per thread has a higher throughput than intra-op parallelism."""

    def __init__(self, graph: bytes, weights: bytes | None = None) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        options.log_severity_level = 3
        options.enable_mem_pattern = False  # it would cache a memory plan for every input shape
        if weights:
            options.add_external_initializers_from_files_in_memory([WEIGHTS], [weights], [len(weights)])
        self._session = onnxruntime.InferenceSession(graph, options, providers=["CPUExecutionProvider"])
        self.input_names = {source.name for source in self._session.get_inputs()}
        self._outputs = [output.name for output in self._session.get_outputs()]

    def __call__(self, inputs: Arrays) -> Arrays:
        return dict(zip(self._outputs, self._session.run(self._outputs, inputs), strict=True))


def open_sessions(directory: ModelDirectory, parts: Sequence[str], exact: bool) -> list[Runner]:
    weights = directory.read(WEIGHTS)
    filenames = get_graph_filenames(parts, directory.config["int8"] and not exact)
    return [OnnxSession(directory.read(filename), weights) for filename in filenames]
