"""What several test suites share."""

from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from onnx import helper, numpy_helper

import qnnc
from qnnc.codegen.targets import TARGETS

ROOT = Path(__file__).resolve().parent.parent
DATA = ROOT / "tests" / "data"
DIGITS = ROOT / "examples" / "digits" / "digits.qdq.onnx"

NATIVE_TARGETS = [name for name, target in TARGETS.items() if target.why_not_here() is None]


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


# However many targets a CPU runs, the default tests take about as long.
_NATIVE = [*NATIVE_TARGETS[:2], *map(slow, NATIVE_TARGETS[2:])]
on_native_targets = pytest.mark.parametrize("target", _NATIVE)
on_all_targets = pytest.mark.parametrize("target", ["reference", *_NATIVE])


def random_array(random, shape, dtype):
    """Integers cover their whole range."""
    if np.dtype(dtype).kind == "f":
        return np.asarray(random.standard_normal(shape), dtype)
    limits = np.iinfo(dtype)
    return random.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def random_inputs(model, seed=0):
    random = np.random.default_rng(seed)
    return {spec.name: random_array(random, spec.shape, spec.dtype) for spec in model.inputs}


def assert_same_bits(actual, expected):
    assert len(actual) == len(expected)
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)
        if ours.dtype.kind == "f":
            np.testing.assert_array_equal(
                np.signbit(ours[ours == 0]), np.signbit(theirs[ours == 0])
            )


def assert_matches_reference(model, target, inputs=None):
    """Returns the outputs."""
    reference = qnnc.compile(model, "reference")
    inputs = random_inputs(reference) if inputs is None else inputs
    outputs = qnnc.compile(model, target, threads=2).run(inputs)
    assert_same_bits(outputs, reference.run(inputs))
    return outputs


def run_onnx_runtime(model, inputs):
    """The graph as written: with optimizations off, a QDQ graph runs in float."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 3
    options.intra_op_num_threads = 1  # with more, its LSTM quantizes each share of a batch apart
    source = model if isinstance(model, Path) else model.SerializeToString()
    return onnxruntime.InferenceSession(source, options).run(None, inputs)


class Graph:
    """Writes an ONNX model. `graph.Relu(x)` adds a node; an array or scalar becomes a constant."""

    def __init__(self, opset=21, prefix=""):
        self.opset, self.prefix = opset, prefix
        self.inputs, self.nodes, self.constants = [], [], []
        self.subgraphs = 0

    def input(self, name, shape, dtype):
        code = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        self.inputs.append(helper.make_tensor_value_info(name, code, shape))
        return name

    def __getattr__(self, op_type):
        def add(*operands, name=None, outputs=1, **attributes):
            results = [
                f"{self.prefix}{op_type}{len(self.nodes)}_{index}" for index in range(outputs)
            ]
            names = [self._name(operand) for operand in operands]
            self.nodes.append(helper.make_node(op_type, names, results, name, **attributes))
            return results[0] if outputs == 1 else results

        return add

    def dq(self, stored, scale, zero_point, axis=1):
        return self.DequantizeLinear(stored, np.float32(scale), zero_point, axis=axis)

    def q(self, real, scale, zero_point, axis=1):
        return self.QuantizeLinear(real, np.float32(scale), zero_point, axis=axis)

    def subgraph(self, write, *inputs):
        """`write(graph, *names)` returns its outputs. An input is a dtype, or that and a shape."""
        self.subgraphs += 1
        inner = Graph(self.opset, f"{self.prefix}g{self.subgraphs}_")
        typed = (each if isinstance(each, tuple) else (each, None) for each in inputs)
        names = [
            inner.input(f"{inner.prefix}x{index}", shape, dtype)
            for index, (dtype, shape) in enumerate(typed)
        ]
        return inner.model(*map(inner.Identity, write(inner, *names))).graph

    def model(self, *outputs):
        results = [helper.make_empty_tensor_value_info(name) for name in outputs]
        graph = helper.make_graph(self.nodes, "test", self.inputs, results, self.constants)
        opsets = [helper.make_opsetid("", self.opset), helper.make_opsetid("com.microsoft", 1)]
        return helper.make_model(graph, opset_imports=opsets, ir_version=10)

    def _name(self, operand):
        if operand is None or isinstance(operand, str):
            return operand or ""
        self.constants.append(
            numpy_helper.from_array(np.asarray(operand), f"{self.prefix}c{len(self.constants)}")
        )
        return self.constants[-1].name
