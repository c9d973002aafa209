"""Functions of one tensor, activations among them."""

from math import pi, sqrt

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.tensors import FLOAT64
from qnnc.frontend.emit.float64_functions import apply
from qnnc.frontend.onnx.node import Node
from qnnc.frontend.onnx.ops.empty_operands import converts_elementwise

_FUNCTIONS = {
    "Erf": nn.ErfOp,
    "Exp": nn.ExpOp,
    "Floor": nn.FloorOp,
    "HardSwish": nn.HardSwishOp,
    "Log": nn.LogOp,
    "Round": nn.RoundOp,
    "Sigmoid": nn.SigmoidOp,
    "Sqrt": nn.SqrtOp,
    "Tanh": nn.TanhOp,
}


@converts_elementwise(*_FUNCTIONS)
def function(node: Node) -> SSAValue:
    return apply(node, _FUNCTIONS[node.op_type], node.reals(0))


@converts_elementwise("Abs")
def absolute(node: Node) -> SSAValue:
    return node.emit(nn.AbsOp(node.input(0)))


@converts_elementwise("Neg")
def negate(node: Node) -> SSAValue:
    return node.mul(node.input(0), -1)


@converts_elementwise("Reciprocal")
def reciprocal(node: Node) -> SSAValue:
    return node.divide(1, node.input(0))


@converts_elementwise("Ceil")
def ceil(node: Node) -> SSAValue:
    return node.mul(apply(node, nn.FloorOp, node.mul(node.reals(0), -1)), -1)


@converts_elementwise("Sign")
def sign(node: Node) -> SSAValue:
    input = node.input(0)
    return node.select(node.less(0, input), 1, node.select(node.less(input, 0), -1, input))


@converts_elementwise("LeakyRelu")
def leaky_relu(node: Node) -> SSAValue:
    input, alpha = node.reals(0), node.real("alpha", 0.01)
    if node.dtype(0) == FLOAT64:
        return node.select(node.less(input, 0), node.mul(input, alpha), input)
    return node.emit(nn.LeakyReluOp(input, alpha))


@converts_elementwise("PRelu")
def prelu(node: Node) -> SSAValue:
    input = node.input(0)
    return node.select(node.less(input, 0), node.mul(input, node.input(1)), input)


@converts_elementwise("ThresholdedRelu")
def thresholded_relu(node: Node) -> SSAValue:
    input = node.input(0)
    return node.select(node.less(node.real("alpha", 1.0), input), input, 0)


@converts_elementwise("HardSigmoid")
def hard_sigmoid(node: Node) -> SSAValue:
    line = node.add(node.mul(node.input(0), node.real("alpha", 0.2)), node.real("beta", 0.5))
    return node.clamp(line, 0, 1)


def _elu(node: Node, input: SSAValue, exponent: SSAValue, alpha: float) -> SSAValue:
    below = node.mul(node.subtract(apply(node, nn.ExpOp, exponent), 1), alpha)
    return node.select(node.less(input, 0), below, input)


@converts_elementwise("Elu")
def elu(node: Node) -> SSAValue:
    input = node.reals(0)
    return _elu(node, input, input, node.real("alpha", 1.0))


@converts_elementwise("Celu")
def celu(node: Node) -> SSAValue:
    input, alpha = node.reals(0), node.real("alpha", 1.0)
    return _elu(node, input, node.divide(input, alpha), alpha)


@converts_elementwise("Selu")
def selu(node: Node) -> SSAValue:
    input = node.reals(0)
    unscaled = _elu(node, input, input, node.real("alpha", 1.6732631921768188))
    return node.mul(unscaled, node.real("gamma", 1.0507010221481323))


@converts_elementwise("Softplus")
def softplus(node: Node) -> SSAValue:
    input = node.reals(0)
    # In this form the exponential cannot overflow.
    small = apply(node, nn.ExpOp, node.mul(node.emit(nn.AbsOp(input)), -1))
    return node.add(node.binary(nn.MaximumOp, input, 0), log_of_one_plus(node, small))


def log_of_one_plus(node: Node, small: SSAValue) -> SSAValue:
    """Adding 1 loses digits of `small`. The ratio of what was meant to what was kept mends that."""
    total = node.add(small, 1)
    kept = node.subtract(total, 1)
    mended = node.mul(apply(node, nn.LogOp, total), node.divide(small, kept))
    return node.select(node.equal(kept, 0), small, mended)


@converts_elementwise("Log1p")
def log1p(node: Node) -> SSAValue:
    input = node.reals(0)
    return node.select(node.equal(input, np.inf), input, log_of_one_plus(node, input))


@converts_elementwise("Softsign")
def softsign(node: Node) -> SSAValue:
    input = node.input(0)
    return node.divide(input, node.add(node.emit(nn.AbsOp(input)), 1))


@converts_elementwise("Mish")
def mish(node: Node) -> SSAValue:
    input = node.reals(0)
    return node.mul(input, apply(node, nn.TanhOp, node.as_op("Softplus", input)))


@converts_elementwise("Swish", "com.microsoft.QuickGelu")
def swish(node: Node) -> SSAValue:
    input, alpha = node.reals(0), node.real("alpha", 1.0 if node.op_type == "Swish" else 1.702)
    return node.mul(
        input, apply(node, nn.SigmoidOp, input if alpha == 1 else node.mul(input, alpha))
    )


@converts_elementwise("Gelu", "com.microsoft.Gelu")
def gelu(node: Node) -> SSAValue:
    input = node.reals(0)
    if node.choice("approximate", "none", "tanh") == "none":
        return apply(node, nn.GeluOp, input)
    return tanh_gelu(node, input)


def tanh_gelu(node: Node, input: SSAValue) -> SSAValue:
    cubic = node.add(input, node.mul(node.mul(node.mul(input, input), input), 0.044715))
    # (1 + tanh(u)) / 2 is sigmoid(2u), which does not cancel for a negative u.
    return node.mul(input, apply(node, nn.SigmoidOp, node.mul(cubic, 2 * sqrt(2 / pi))))
