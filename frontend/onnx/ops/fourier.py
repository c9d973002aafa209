"""Fourier transforms, as products with their bases, and the windows and filters around them."""

from math import prod

import numpy as np
from onnx import TensorProto
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import always_holds, may_hold, whole_range
from qnnc.dialects import nn
from qnnc.dialects.base import check_axis, with_extent
from qnnc.dialects.tensors import FLOAT32, shape_of
from qnnc.errors import ModelError
from qnnc.frontend.emit import turns
from qnnc.frontend.emit.exact_remainder import truncated_remainder
from qnnc.frontend.emit.float64_functions import polynomial
from qnnc.frontend.emit.ranges import take_range
from qnnc.frontend.onnx.element_types import Tensor, held_dtype, tensor_dtype
from qnnc.frontend.onnx.node import Node, converts

_INT32 = np.dtype(np.int32)


def _parts(node: Node) -> int:
    """1 for a real signal, and 2 for a complex one."""
    shape = node.shape(0)
    if len(shape) < 2 or int(shape[-1]) not in (1, 2):
        raise ModelError(f"its input must end in an axis of size 1 or 2, not have shape {shape}")
    return shape[-1]


def _basis(node: Node, length: int, outputs: int, inputs: int, parts: int, sign: int) -> SSAValue:
    """`e^(sign 2 pi i j k / length)` as real numbers, by output, its part, input and its part."""
    angles = node.reshape(turns.steps(node, length, length), (length, 1, 1))
    real, imaginary = (node.cast(of(node, angles), FLOAT32) for of in (turns.cosine, turns.sine))
    one, i = np.array([[[1, 0], [0, 1]], [[0, -sign], [sign, 0]]], FLOAT32)[:, :, :parts]
    roots = node.add(node.mul(real, one), node.mul(imaginary, i))
    j, k = (node.count(0, count, dtype=_INT32) for count in (outputs, inputs))
    products = node.mul(node.reshape(j, (outputs, 1)), k)
    powers = truncated_remainder(node, products, node.scalar(length, _INT32))
    return node.transpose(node.gather(roots, powers, 0), (0, 2, 1, 3))


def _basis_of_real_inverse(node: Node, length: int, inputs: int, parts: int) -> SSAValue:
    """Each frequency stands for its mirror image too, unless it is its own."""
    real = take_range(node, _basis(node, length, length, inputs, parts, 1), 1, range(1))
    doubled = node.reshape(node.count(0, inputs, 2, _INT32), (inputs, 1))
    is_own_image = node.equal(truncated_remainder(node, doubled, node.scalar(length, _INT32)), 0)
    return node.mul(real, node.select(is_own_image, node.scalar(1, FLOAT32), 2))


def _at_most(node: Node, signal: SSAValue, axis: int, length: int) -> SSAValue:
    """Its first `length` samples. Zeros add nothing, so a signal known to be shorter stays so."""
    shape = shape_of(signal)
    if always_holds(length - shape[axis]):
        return signal
    if not always_holds(shape[axis] - length):
        none, zero = (0,) * len(shape), node.scalar(0, FLOAT32)
        signal = node.emit(nn.PadOp(signal, zero, none, with_extent(none, axis, length)))
    return take_range(node, signal, axis, whole_range(length))


@converts("DFT", constants=[1, 2])
def dft(node: Node) -> SSAValue:
    signal, shape, parts = node.floats(0), node.shape(0), _parts(node)
    if node.opset < 20:
        axis = node.integer("axis", 1)
    else:
        axis = node.constant_int(2, "axis") if node.has_input(2) else -2
    if (axis := check_axis(axis, shape)) == len(shape) - 1:
        raise ModelError("its axis must not be the last, which holds a number's parts")
    is_inverse, is_onesided = node.integer("inverse", 0), node.integer("onesided", 0)
    length = 2 * (shape[axis] - 1) if is_inverse and is_onesided else shape[axis]
    if node.has_input(1):
        length = node.positive_size(1, "dft_length")
    elif not may_hold(length - 1):
        raise ModelError("one frequency gives no length; give its dft_length")

    bins = length // 2 + 1 if is_onesided else length
    signal = _at_most(node, signal, axis, bins if is_inverse else length)
    taken = shape_of(signal)[axis]
    if is_inverse and is_onesided:
        basis = _basis_of_real_inverse(node, length, taken, parts)
    else:
        basis = _basis(node, length, bins, taken, parts, 1 if is_inverse else -1)

    others = [each for each in range(len(shape) - 1) if each != axis]
    order, outer = [*others, axis, len(shape) - 1], [shape[each] for each in others]
    rows = node.reshape(node.transpose(signal, order), (prod(outer), taken * parts))
    results = shape_of(basis)[:2]
    sums = node.emit(nn.DenseOp(rows, node.reshape(basis, (prod(results), taken * parts))))
    sums = node.divide(sums, length) if is_inverse else sums
    return node.transpose(node.reshape(sums, (*outer, *results)), np.argsort(order).tolist())


def _frame_length(node: Node) -> int:
    window = node.shape(2) if node.has_input(2) else None
    if node.has_input(3):
        length = int(node.positive_size(3, "frame_length"))
    else:
        length = int(window[0] if window else node.shape(0)[1])
    if window not in (None, (length,)):
        raise ModelError(f"its window must be a vector of {length}, not of shape {window}")
    if not may_hold(node.shape(0)[1] - length):
        raise ModelError(f"a frame of {length} is longer than its signal of {node.shape(0)[1]}")
    return length


def _with_phase_of_plus_pi(node: Node, filters: SSAValue) -> SSAValue:
    """Gives a real frame's sum an imaginary part of the other sign, far below its last bit.

    PyTorch exports `angle` so that an imaginary 0 gives a negative sum the phase -pi, whereas the
    model was trained on +pi. Vocoders such as Kokoro's work in ONNX Runtime only because its
    rounding errs this way. For a power of two it does not err, and nor do we.
    """
    nudge = np.zeros((shape_of(filters)[0], 1, 1, 1), FLOAT32)
    nudge[1] = -(2**-30)
    return node.add(filters, nudge)


@converts("STFT", constants=[1, 3])
def stft(node: Node) -> SSAValue:
    """A strided convolution, with a filter for each part of each frequency."""
    signal, shape = node.floats(0), node.shape(0)
    if len(shape) not in (2, 3):
        raise ModelError(f"its signal must have rank 3 (batch, time, parts), not shape {shape}")
    (batch, size), parts = shape[:2], _parts(node) if len(shape) == 3 else 1
    step, length = int(node.positive_size(1, "frame_step")), _frame_length(node)
    bins = length // 2 + 1 if node.integer("onesided", 1) else length
    basis = node.transpose(_basis(node, length, bins, length, parts, -1), (0, 1, 3, 2))
    filters = node.reshape(basis, (2 * bins, parts, 1, length))
    if parts == 1 and length.bit_count() > 1:
        filters = _with_phase_of_plus_pi(node, filters)
    if node.has_input(2):
        filters = node.mul(filters, node.floats(2))
    image = node.transpose(node.reshape(signal, (batch, 1, size, parts)), (0, 3, 1, 2))
    window = nn.Window((1, length), (1, step), (1, 1), (0, 0, 0, 0))
    spectra = node.emit(nn.Conv2DOp(image, filters, **nn.convolution_properties(window, 1)))
    frames = shape_of(spectra)[3]
    return node.reshape(node.transpose(spectra, (0, 2, 3, 1)), (batch, frames, bins, 2))


def _as_stated(node: Node, table: SSAValue) -> Tensor:
    stated = tensor_dtype(node.integer("output_datatype", TensorProto.FLOAT))
    return Tensor(node.cast(table, held_dtype(stated)), stated)


def _cosine_weights(node: Node) -> tuple[float, float, float]:
    """Of the cosines of 0, 1 and 2 times the angle."""
    if node.op_type == "HannWindow":
        return 0.5, -0.5, 0
    if node.op_type == "BlackmanWindow":
        return 0.42, -0.5, 0.08
    if node.opset < 29:
        return 25 / 46, -21 / 46, 0
    return node.real("alpha", 0.54), -node.real("beta", 0.46), 0


@converts("BlackmanWindow", "HammingWindow", "HannWindow", constants=[0])
def window(node: Node) -> Tensor:
    """As a polynomial in the squared sine of half the angle, which is exact at the ends."""
    size, (constant, first, second) = node.positive_size(0, "size"), _cosine_weights(node)
    period = size if node.integer("periodic", 1) else size - 1
    sine = turns.sine(node, turns.steps(node, size, 2 * period))
    weights = 8 * second, -2 * first - 8 * second, round(constant + first + second, 15)
    return _as_stated(node, polynomial(node, node.mul(sine, sine), weights))


@converts("MelWeightMatrix", constants=range(5))
def mel_weight_matrix(node: Node) -> Tensor:
    """A triangle for each band, whose corners are whole frequency bins."""
    roles = enumerate(("num_mel_bins", "dft_length", "sample_rate"))
    bands, length, rate = (int(node.positive_size(*each)) for each in roles)
    edges = [node.constant(*each) for each in ((3, "lower_edge_hertz"), (4, "upper_edge_hertz"))]
    if any(each.size != 1 for each in edges):
        raise ModelError("each of its edges must be one number")
    low, high = (float(each.item()) for each in edges)
    if not 0 <= low <= high <= rate / 2:
        raise ModelError(f"its edges must rise from 0 to {rate / 2} Hz, not {low} to {high}")
    node.allowance.spend([length // 2 + 1, bands], 32)
    # The definition divides the range into as many steps as there are corners.
    mels = np.linspace(np.log1p(low / 700), np.log1p(high / 700), bands + 2, endpoint=False)
    corners = np.floor((length + 1) * 700 * np.expm1(mels) / rate)
    left, centre, right = corners[:-2], corners[1:-1], corners[2:]
    bins = np.arange(length // 2 + 1)[:, None]
    reach = np.maximum(np.where(bins < centre, centre - left, right - centre), 1)
    return _as_stated(node, node.materialize(np.maximum(1 - abs(bins - centre) / reach, 0)))
