"""Moving dequantize down, through ops that only move or choose values. All of it is exact."""

from math import prod

import numpy as np
from xdsl.ir import SSAValue

from qnnc import reference
from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import Array, constant_value, dtype_of, shape_of
from qnnc.transforms.rewriting import Declined, Rewrite, Rule
from qnnc.transforms.to_integer.float_paths import is_finite
from qnnc.transforms.to_integer.movement_ops import (
    Clamp,
    Extreme,
    Merge,
    Movement,
    apply_to,
    axis_after,
    broadcast_axis,
    channel_shape,
    data_operands,
    gathered_axis,
)
from qnnc.transforms.to_integer.preconditions import dequantized, real_constant, require_positive


def sink_dequantize(op: Movement | Extreme, rewrite: Rewrite) -> SSAValue | None:
    """move(dequantize(x)) -> dequantize(move(x))."""
    source = op.input.owner
    if not isinstance(source, qnn.DequantizeOp):
        return None
    # Moving a product's wide sums would cost more than quantizing them first.
    if dequantized(op.input) is None and constant_value(source.input) is None:
        return None
    if isinstance(op, Extreme):
        require_positive(op, source.scale)
    axis, parameters = source.channel_axis, source.quantization()
    if isinstance(op, nn.GatherOp) and axis == gathered_axis(op):
        return _gather_with_parameters(op, source, rewrite)
    if axis is not None:
        axis = axis_after(op, axis)
        if isinstance(op, nn.SliceOp):
            taken = op.ranges[axis]
            parameters = parameters_at(parameters, taken, rewrite, op)
    moved = rewrite.emit(apply_to(op, source.input), op)
    return rewrite.emit(qnn.DequantizeOp(moved, parameters, axis), source)


def parameters_at(
    parameters: qnn.Quantization, taken: range, rewrite: Rewrite, origin: Movement | Merge
) -> qnn.Quantization:
    """The parameters of some of the channels."""
    return qnn.Quantization._make(
        each if qnn.is_scalar(each) else rewrite.emit(nn.SliceOp(each, [taken]), origin)
        for each in parameters
    )


def _gather_with_parameters(
    op: nn.GatherOp, source: qnn.DequantizeOp, rewrite: Rewrite
) -> SSAValue:
    """A table with parameters for each row stays narrow, because they are looked up too."""
    axis = gathered_axis(op)
    indices = rewrite.emit(nn.ReshapeOp(op.indices, (prod(shape_of(op.indices)),)), op)
    parameters = qnn.Quantization._make(
        each if qnn.is_scalar(each) else rewrite.emit(nn.GatherOp(each, indices, 0), op)
        for each in source.quantization()
    )
    rows = rewrite.emit(nn.GatherOp(source.input, indices, axis), op)
    real = rewrite.emit(qnn.DequantizeOp(rows, parameters, axis), source)
    return rewrite.emit(nn.ReshapeOp(real, shape_of(op.result)), op)


def gather_blocks(op: nn.GatherOp, rewrite: Rewrite) -> SSAValue | None:
    """gather(dequantize_blocks(table)) -> dequantize_blocks(gather(table))."""
    source = op.input.owner
    if not isinstance(source, qnn.DequantizeBlocksOp):
        return None
    axis = axis_after(op, source.axis.value.data % len(shape_of(op.input)))

    def gather(table: SSAValue) -> SSAValue:
        return rewrite.emit(nn.GatherOp(table, op.indices, gathered_axis(op)), op)

    parameters = qnn.Quantization._make(
        each if qnn.is_scalar(each) else gather(each) for each in (source.scale, source.zero_point)
    )
    block_size = source.block_size.value.data
    return rewrite.emit(
        qnn.DequantizeBlocksOp(gather(source.input), parameters, axis, block_size), source
    )


def sink_dequantize_through_merge(op: Merge, rewrite: Rewrite) -> SSAValue | None:
    """merge(dequantize(a), dequantize(b), constant) -> dequantize(merge(a, b, stored constant))."""
    operands = data_operands(op)
    sources = [source for source in map(dequantized, operands) if source is not None]
    if not sources:
        return None
    # A quantized constant yields to the parameters of a run-time operand.
    source = min(sources, key=lambda each: constant_value(each.input) is not None)
    axis = broadcast_axis(source, op.result)
    forms = [_stored_form(op, operand, source) for operand in operands]
    if any(form is None for form in forms):
        return None
    if axis is not None and shape_of(op.result)[axis] != channel_shape(source)[0]:
        raise Declined(op, f"it lengthens axis {axis}, along which its parameters lie")
    if isinstance(op, Clamp):
        require_positive(op, source.scale)

    def emit(form: SSAValue | Array) -> SSAValue:
        if form is source.zero_point and isinstance(op, Clamp):
            shape = () if qnn.is_scalar(source.zero_point) else channel_shape(source)
            return rewrite.emit(nn.ReshapeOp(source.zero_point, shape), op)
        return form if isinstance(form, SSAValue) else rewrite.constant(form)

    merged = rewrite.emit(apply_to(op, *(emit(form) for form in forms if form is not None)), op)
    return rewrite.emit(qnn.DequantizeOp(merged, source.quantization(), axis), op)


def _stored_form(op: Merge, operand: SSAValue, source: qnn.DequantizeOp) -> SSAValue | Array | None:
    """The integers that give exactly `operand` when they are dequantized as `source` is."""
    own = dequantized(operand)
    if (
        own is not None
        and broadcast_axis(own, op.result) == broadcast_axis(source, op.result)
        and own.quantization().is_known_to_equal(source.quantization())
    ):
        return own.input
    if (real := real_constant(operand)) is None:
        return None
    scale, zero_point = map(constant_value, source.quantization())
    if real.size == 1 and not real.any():
        # This needs no constant parameters, so it holds for dynamic quantization too.
        if isinstance(op, Clamp) and source.result.type == op.result.type:
            return source.zero_point
        if isinstance(op, nn.PadOp) and operand is op.value and qnn.is_scalar(source.zero_point):
            return source.zero_point
    if scale is None or zero_point is None:
        return None
    if source.channel_axis is not None:
        is_uniform = not real.any() and (zero_point == zero_point.flat[0]).all()
        return np.full(real.shape, zero_point.flat[0]) if is_uniform else None
    steps = np.rint(real / scale.reshape(())).astype(np.float64)
    stored = np.asarray(steps + zero_point.reshape(())).astype(dtype_of(source.input))
    is_exact = (reference.evaluate(source, [stored, scale, zero_point])[0] == real).all()
    return stored if is_exact else None


def concatenate_weights(op: nn.ConcatenateOp, rewrite: Rewrite) -> SSAValue | None:
    """Quantized constants that are joined get parameters along the joined axis."""
    axis = op.axis.value.data % len(shape_of(op.result))
    columns: list[list[Array]] = [[], [], []]
    for input in op.inputs:
        if (source := dequantized(input)) is None or source.channel_axis not in (None, axis):
            return None
        stored, scale, zero_point = map(constant_value, source.operands)
        if stored is None or scale is None or zero_point is None:
            return None
        vectors = (np.broadcast_to(each, stored.shape[axis]) for each in (scale, zero_point))
        for column, part in zip(columns, (stored, *vectors), strict=True):
            column.append(part)
    if len({part.dtype for part in columns[0]}) > 1:
        return None
    joined = rewrite.constant(np.concatenate(columns[0], axis))
    parameters = qnn.Quantization._make(rewrite.constant(np.hstack(each)) for each in columns[1:])
    return rewrite.emit(qnn.DequantizeOp(joined, parameters, axis), op)


def search_integers(op: nn.ArgExtremeOp, rewrite: Rewrite) -> SSAValue | None:
    """argmax(dequantize(x)) -> argmax(x)."""
    if (source := dequantized(op.input)) is None:
        return None
    if source.channel_axis == op.reduced_axis:
        raise Declined(op, f"its parameters lie along the searched axis {op.reduced_axis}")
    require_positive(op, source.scale)
    if not is_finite(op.input):
        raise Declined(op, "its scale is so large that different values could overflow alike")
    return rewrite.emit(type(op)(source.input, op.reduced_axis), op)


RULES = [
    Rule(Movement | Extreme, sink_dequantize),
    Rule(nn.GatherOp, gather_blocks),
    Rule(Merge, sink_dequantize_through_merge),
    Rule(nn.ConcatenateOp, concatenate_weights),
    Rule(nn.ArgExtremeOp, search_integers),
]
