"""How the time to compile grows with a model's depth. No two layers share their constants."""

import argparse
import os
import tempfile
import time
from collections.abc import Callable

import numpy as np
import onnx
from onnx import helper, numpy_helper

import qnnc

WIDTH = 64


class Graph:
    def __init__(self) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []
        self.random = np.random.default_rng(0)

    def op(self, kind: str, *inputs: str | np.ndarray | np.generic, **attributes: object) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self.nodes.append(helper.make_node(kind, names, [f"t{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def _constant(self, array: np.ndarray | np.generic) -> str:
        self.constants.append(numpy_helper.from_array(np.asarray(array), f"c{len(self.constants)}"))
        return self.constants[-1].name

    def quantized(self, x: str) -> str:
        parameters = np.float32(self.random.uniform(0.02, 0.04)), np.uint8(100)
        return self.op("DequantizeLinear", self.op("QuantizeLinear", x, *parameters), *parameters)

    def weights(self, *shape: int) -> str:
        stored = self.random.normal(0, 30, shape).clip(-127, 127).astype(np.int8)
        return self.op("DequantizeLinear", stored, np.float32(0.002))


def residual_block(g: Graph, x: str) -> str:
    y = x = g.quantized(x)
    for _ in range(2):
        y = g.op("Conv", y, g.weights(WIDTH, WIDTH, 3, 3), pads=[1] * 4)
        y = g.quantized(g.op("Relu", y))
    return g.op("Add", x, y)


def attention_block(g: Graph, x: str) -> str:
    normal = g.quantized(g.op("LayerNormalization", x, g.random.random(WIDTH, np.float32)))
    q, k, v = (g.quantized(g.op("MatMul", normal, g.weights(WIDTH, WIDTH))) for _ in range(3))
    scores = g.op("MatMul", q, g.op("Transpose", k, perm=[0, 2, 1]))
    return g.op("Add", x, g.op("MatMul", g.quantized(g.op("Softmax", scores)), v))


def stacked(
    block: Callable[[Graph, str], str], shape: list[int | str], depth: int
) -> onnx.ModelProto:
    g, x = Graph(), "x"
    for _ in range(depth):
        x = block(g, x)
    ends = (
        [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)] for name in ("x", x)
    )
    graph = helper.make_graph(g.nodes, "stack", *ends, g.constants)
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)])


def seconds_to_compile(model: onnx.ModelProto, target: str) -> float:
    with tempfile.TemporaryDirectory() as os.environ["QNNC_CACHE_DIR"]:
        started = time.perf_counter()
        qnnc.compile(model, target)
        return time.perf_counter() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--target", default="host")
    parser.add_argument("--blocks", type=int, default=30)
    options = parser.parse_args()
    print(f"| Block | {options.blocks} blocks, s | Ten times as many | Ratio |\n|---|--:|--:|--:|")
    for name, block, shape in (
        ("Residual", residual_block, [1, WIDTH, 14, 14]),
        ("Attention", attention_block, ["batch", "length", WIDTH]),
    ):
        depths = 1, options.blocks, 10 * options.blocks  # the first pays for the imports
        _, short, long = (
            seconds_to_compile(stacked(block, shape, n), options.target) for n in depths
        )
        print(f"| {name} | {short:.1f} | {long:.1f} | {long / short:.1f} |", flush=True)


if __name__ == "__main__":
    main()
