"""Prints the sustained float32 rate of this machine, in FLOP per second: the reference for every other rate."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from kg2019.inference.onnx_session import OnnxSession
from kg2019.utils.resources import get_core_count

_SECONDS = 2


def measure_flops() -> float:
    """Every core repeats one block's matrix product. Some NumPy builds would use only half the vector width."""
    x, kernel = (np.random.default_rng(0).random(shape, np.float32) for shape in ((1024, 384), (384, 256)))
    source, result = (helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in "xy")
    node = helper.make_node("MatMul", ["x", "kernel"], ["y"])
    graph = helper.make_graph([node], "block", [source], [result], [numpy_helper.from_array(kernel, "kernel")])
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()

    def measure_core(multiply: OnnxSession) -> float:
        start_time, count = time.perf_counter(), 0
        while time.perf_counter() < start_time + _SECONDS:
            multiply({"x": x})
            count += 1
        return count * 2 * len(x) * kernel.size / (time.perf_counter() - start_time)

    with ThreadPoolExecutor(get_core_count()) as pool:
        return sum(pool.map(measure_core, [OnnxSession(model) for _ in range(get_core_count())]))


if __name__ == "__main__":
    print(measure_flops())
