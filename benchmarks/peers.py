"""Times the bare int8 encoder of a transformer, with random weights: python -m benchmarks.peers NAME FILE.

The graph has ONNX Runtime's fused operators and dynamic quantization, and reads one token per character. Padding,
start-up, tokenization, embeddings, heads and decoding are not timed, which favours the peer.
"""

import sys
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import batched
from statistics import mean

import numpy as np
from onnx import TensorProto, helper

from kg2019.export.graph_editor import RUNTIME_DOMAIN, GraphEditor
from kg2019.inference.onnx_session import OnnxSession
from kg2019.io.sources import read_rows
from kg2019.utils.resources import get_core_count

SHAPES = {"BERT-base": (12, 768, 12), "uie-nano": (4, 312, 12)}  # layers, width, heads
_BATCH_SIZE = 8


def build_encoder(layer_count: int, width: int, head_count: int) -> bytes:
    source, result = (helper.make_tensor_value_info(name, TensorProto.FLOAT, [None, None, width]) for name in "xy")
    empty = helper.make_graph([], "encoder", [source], [result])
    graph = GraphEditor(helper.make_model(empty, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]))
    random, scale, weight_zero = np.random.default_rng(0), np.float32(0.02 / 37), np.int8(0)

    def add_dense(x: str, rows: int, columns: int) -> str:
        kernel, bias = random.integers(-64, 65, (rows, columns), np.int8), np.zeros(columns, np.float32)
        return graph.add_node("DynamicQuantizeMatMul", x, kernel, scale, weight_zero, bias, domain=RUNTIME_DOMAIN)

    def add_normalization(x: str, residual: str) -> str:
        return graph.add_node("SkipLayerNormalization", x, residual, np.ones(width, np.float32), domain=RUNTIME_DOMAIN)

    x = "x"
    for _ in range(layer_count):
        heads = (add_dense(x, width, width) for _ in "qkv")
        attended = graph.add_node("MultiHeadAttention", *heads, num_heads=head_count, domain=RUNTIME_DOMAIN)
        x = add_normalization(add_dense(attended, width, width), x)
        hidden = graph.add_node("Gelu", add_dense(x, width, 4 * width), domain=RUNTIME_DOMAIN)
        x = add_normalization(add_dense(hidden, 4 * width, width), x)
    graph.add_node("Identity", x, output="y")
    return bytes(graph.build_model().SerializeToString())


def main(name: str, path: str) -> None:
    encode = OnnxSession(build_encoder(*SHAPES[name]))
    random, width = np.random.default_rng(0), SHAPES[name][1]
    lengths = sorted((len(row.text) + 2 for row in read_rows(path)), reverse=True)  # with [CLS] and [SEP]
    batches = [
        {"x": random.standard_normal((len(group), round(mean(group)), width), np.float32)}
        for group in batched(lengths, _BATCH_SIZE, strict=False)
    ]
    encode(batches[-1])
    start_time = time.perf_counter()
    with ThreadPoolExecutor(get_core_count()) as pool:
        list(pool.map(encode, batches))
    print(f"seconds: {time.perf_counter() - start_time}", file=sys.stderr)


if __name__ == "__main__":
    main(*sys.argv[1:])
