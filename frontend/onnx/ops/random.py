"""Random ops. A number follows from a seed, a position and a step, so each run draws the same."""

from hashlib import sha256

import numpy as np
from onnx import AttributeProto
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.base import check_rank
from qnnc.dialects.tensors import FLOAT32, DType, Shape
from qnnc.errors import ModelError
from qnnc.frontend.emit import turns
from qnnc.frontend.emit.float64_functions import apply
from qnnc.frontend.emit.lazy_constants import empty, is_empty
from qnnc.frontend.onnx.element_types import Tensor, held_dtype, tensor_dtype
from qnnc.frontend.onnx.node import Node, converts


def _uniform(node: Node, shape: Shape, stream: int = 0) -> SSAValue:
    """Without a seed, the name of the node's output stands in: no other node has it."""
    seed = node.attribute("seed", AttributeProto.FLOAT, None)
    origin = f"output {''.join(node.proto.output[:1])}" if seed is None else f"seed {seed.hex()}"
    digest = sha256(f"{stream} {origin}".encode()).digest()
    key = int.from_bytes(digest[:8], "little", signed=True)
    return node.emit(nn.RandomOp(shape, key, [*map(node.number, node.scope.steps)]))


def _standard_normal(node: Node, shape: Shape) -> SSAValue:
    """By Box and Muller's transform."""
    square = node.mul(node.emit(nn.LogOp(_uniform(node, shape))), -2)
    sine = turns.sine(node, node.subtract(_uniform(node, shape, stream=1), 0.5))
    return node.mul(node.emit(nn.SqrtOp(square)), sine)


def _stated_type(node: Node, default: DType) -> DType:
    code = node.attribute("dtype", AttributeProto.INT, None)
    return default if code is None else tensor_dtype(code)


@converts("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike")
def random_reals(node: Node) -> Tensor:
    is_like = node.op_type.endswith("Like")
    shape = node.shape(0) if is_like else node.integers("shape")
    stated = _stated_type(node, node.tensor(0).stated if is_like else FLOAT32)
    if (held := held_dtype(stated)).kind != "f":
        raise ModelError(f"its dtype must be a float, not {stated}")
    if 0 in shape:
        return Tensor(empty(shape, held), stated)
    if node.op_type.startswith("RandomNormal"):
        drawn = _standard_normal(node, shape)
        shift, scale = node.real("mean", 0), node.real("scale", 1)
    else:
        drawn, shift = _uniform(node, shape), node.real("low", 0)
        scale = node.real("high", 1) - shift
    return Tensor(node.add(node.mul(node.cast(drawn, held), scale), shift), stated)


@converts("Bernoulli")
def bernoulli(node: Node) -> Tensor:
    stated = _stated_type(node, node.tensor(0).stated)
    if is_empty(node.value(0)):
        return Tensor(empty(node.shape(0), held_dtype(stated)), stated)
    chances = node.reals(0)
    drawn = node.cast(_uniform(node, node.shape(0)), node.dtype(0))
    return Tensor(node.cast(node.less(drawn, chances), held_dtype(stated)), stated)


@converts("Multinomial")
def multinomial(node: Node) -> Tensor:
    """A sample is the number of classes whose cumulative weight is below a random share of all."""
    logits, samples = node.reals(0), node.integer("sample_size", 1)
    batch, classes = check_rank("its input", logits, 2, "batch, classes")
    stated = _stated_type(node, np.dtype(np.int32))
    if stated not in (np.int32, np.int64):
        raise ModelError(f"its dtype must be int32 or int64, not {stated}")
    if samples < 1:
        raise ModelError(f"sample_size must be positive, not {samples}")
    weights = apply(node, nn.ExpOp, node.subtract(logits, node.emit(nn.ReduceMaxOp(logits, [1]))))
    sums = node.reshape(node.emit(nn.CumulativeSumOp(weights, 1)), (batch, 1, classes))
    total = node.gather(sums, np.array([-1]), 2)
    bars = node.mul(node.cast(_uniform(node, (batch, samples, 1)), node.dtype(0)), total)
    counts = node.emit(nn.ReduceSumOp(node.cast(node.less(sums, bars), stated), [2]))
    return Tensor(node.reshape(counts, (batch, samples)), stated)
