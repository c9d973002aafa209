"""The Fourier transform of audio front ends, as products with its bases, and complex numbers."""

import numpy as np
from xdsl.ir import SSAValue

from qnnc.dialects import nn
from qnnc.dialects.tensors import FLOAT32, Array
from qnnc.errors import ModelError
from qnnc.frontend.emit.lazy_constants import Value
from qnnc.frontend.tflite.node import Complex, Node, converts


def _basis(node: Node, length: int, outputs: int, inputs: int) -> tuple[Array, Array]:
    """A signal is cut to the length, or padded with zeros."""
    node.allowance.check((outputs, inputs), 32)
    turns = np.outer(np.arange(outputs), np.arange(inputs)) % length / length
    roots = np.exp(-2j * np.pi * turns) * (np.arange(inputs) < length)
    return np.real(roots).astype(FLOAT32), np.imag(roots).astype(FLOAT32)


@converts("RFFT2D")
def real_transform(node: Node) -> Complex:
    shape, lengths = node.shape(0), node.constant_ints(1, "lengths")
    if len(shape) < 2 or len(lengths) != 2 or min(lengths) < 1:
        raise ModelError(f"lengths {lengths} do not suit shape {shape}")
    (down, across), (rows, columns) = lengths, map(int, shape[-2:])
    bases = _basis(node, across, across // 2 + 1, columns)
    real, imaginary = (node.emit(nn.DenseOp(node.floats(0), node.materialize(n))) for n in bases)
    if down == rows == 1:
        return Complex(real, imaginary)

    def product(basis: Array, part: SSAValue) -> SSAValue:
        return node.emit(nn.BatchMatmulOp(node.materialize(basis), part))

    cosines, sines = _basis(node, down, down, rows)
    return Complex(
        node.subtract(product(cosines, real), product(sines, imaginary)),
        node.add(product(cosines, imaginary), product(sines, real)),
    )


@converts("REAL", "IMAG", "COMPLEX_ABS")
def part(node: Node) -> Value:
    if not isinstance(number := node.item(0), Complex):
        raise ModelError("its input must be complex")
    if node.op_type != "COMPLEX_ABS":
        return number.real if node.op_type == "REAL" else number.imaginary
    return node.emit(nn.SqrtOp(node.add(*(node.mul(each, each) for each in number))))
