"""The roundings of a float16 QDQ graph, which stand between the ops that other rules would join.

A dequantize to float16 is followed by casts to float16 and back, and a quantize in float16 has them
on both sides of its division. Here they are moved, which is exact, or dropped where they could only
decide a near-tie.
"""

from collections.abc import Sequence

import numpy as np
from xdsl.ir import Operation, SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.base import TensorOp
from qnnc.dialects.tensors import FLOAT16, FLOAT32, Array, constant_value, dtype_of, shape_of
from qnnc.transforms.rewriting import Declined, Rewrite, Rule, rebuilt
from qnnc.transforms.to_integer.float_paths import LARGEST_FLOAT16, only_feeds
from qnnc.transforms.to_integer.movement_ops import (
    Extreme,
    Merge,
    Movement,
    Selection,
    apply_to,
    data_operands,
)
from qnnc.transforms.to_integer.preconditions import (
    before_float16,
    dequantized,
    largest,
    real_constant,
)
from qnnc.transforms.to_integer.scale_and_bias import Step

_RELATIVE_ERROR = 2.0**-11
_SMALLEST_NORMAL = 2.0**-14
_MOST_ERROR = 0.5
"""In output steps. With up to a quarter from the quantize's own roundings, it stays below one."""

_Smooth = nn.AddOp | nn.SubtractOp | nn.AvgPool2DOp | nn.ReduceMeanOp | nn.SoftmaxOp
"""Their results move by no more than their operands do in all, and a softmax's by half of that."""


def rounded(value: SSAValue, rewrite: Rewrite, origin: Operation) -> SSAValue:
    return rewrite.emit(nn.CastOp(rewrite.emit(nn.CastOp(value, FLOAT16), origin), FLOAT32), origin)


def _is_float16(values: Array | None) -> bool:
    return values is not None and np.array_equal(values.astype(FLOAT16), values)


def _source(value: SSAValue) -> qnn.DequantizeOp | None:
    """The dequantize behind a rounding."""
    unrounded = before_float16(value)
    return None if unrounded is None else dequantized(unrounded)


def sink_through_movement(op: Movement | Extreme, rewrite: Rewrite) -> SSAValue | None:
    """move(round(dequantize(x))) -> round(move(dequantize(x)))."""
    unrounded = before_float16(op.input)
    if unrounded is None or not isinstance(
        unrounded.owner, qnn.DequantizeOp | qnn.DequantizeBlocksOp
    ):
        return None
    return rounded(rewrite.emit(apply_to(op, unrounded), op), rewrite, op)


def sink_through_merge(op: Merge, rewrite: Rewrite) -> SSAValue | None:
    """The same for several operands, which are constants or have equal parameters."""
    operands = data_operands(op)
    sources = [_source(each) for each in operands if not _is_float16(constant_value(each))]
    if not sources or (first := sources[0]) is None:
        return None
    if not all(
        each and each.quantization().is_known_to_equal(first.quantization()) for each in sources
    ):
        return None
    return rounded(rewrite.emit(apply_to(op, *_unrounded(operands)), op), rewrite, op)


def fold_bias(op: nn.CastOp, rewrite: Rewrite) -> SSAValue | None:
    """No product takes a 32-bit constant, so once rounded it is a float constant like any other."""
    unrounded = before_float16(op.result)
    if unrounded is None or not _is_wide_dequantize(unrounded):
        return None
    return None if (values := real_constant(op.result)) is None else rewrite.constant(values)


def _is_wide_dequantize(value: SSAValue) -> bool:
    return isinstance(value.owner, qnn.DequantizeOp) and dequantized(value) is None


def _unrounded(values: Sequence[SSAValue]) -> list[SSAValue]:
    return [before_float16(each) or each for each in values]


def require_float16_range(op: TensorOp, magnitude: float, scale: Array | None) -> None:
    """Declines unless rounding a dequantized operand changes only its last digit."""
    if magnitude > LARGEST_FLOAT16:
        raise Declined(op, "its operand could overflow float16")
    if scale is not None and not _is_float16(scale[abs(scale) < _SMALLEST_NORMAL]):
        raise Declined(op, "its operand could underflow float16")


def _without_roundings(op: TensorOp, rewrite: Rewrite) -> SSAValue:
    for source in filter(None, map(_source, op.operands)):
        require_float16_range(op, largest(source), constant_value(source.scale))
    return rewrite.emit(rebuilt(op, _unrounded(op.operands), shape_of(op.result), FLOAT32), op)


def is_seen_coarsely(result: SSAValue) -> bool:
    """Whether nothing after it resolves more than float16 or an 8-bit quantize does."""
    pending, seen = [(result, False)], set[tuple[Operation, bool]]()
    while pending:
        value, is_rounded = pending.pop()
        is_rounded |= dtype_of(value) == FLOAT16
        for user in (use.operation for use in value.uses):
            if isinstance(user, qnn.QuantizeOp | qnn.QuantizeBlocksOp):
                if dtype_of(user.result).itemsize > 1:
                    return False
            elif not user.results and not is_rounded:
                return False
            elif (user, is_rounded) not in seen:
                seen.add((user, is_rounded))
                reals = (each for each in user.results if dtype_of(each).kind == "f")
                pending.extend((each, is_rounded) for each in reals)
    return True


def drop_before_product(op: nn.FloatProduct, rewrite: Rewrite) -> SSAValue | None:
    """product(round(dequantize(x)), round(dequantize(w))) -> product(dequantize(x), ...).

    That changes each term by as much as a float16 product would in rounding it.
    """
    if not any(map(_source, op.operands)) or not all(map(dequantized, _unrounded(op.operands))):
        return None
    if not is_seen_coarsely(op.result):
        raise Declined(op, "its operands are rounded to float16, and its result would show that")
    return _without_roundings(op, rewrite)


def drop_before_factor(op: nn.MulOp | nn.DivideOp, rewrite: Rewrite) -> SSAValue | None:
    """The same for a constant factor on the way to a product, which then joins the scale."""
    if not any(map(_source, op.operands)) or (step := Step.of(op)) is None:
        return None
    if not _source(step.input) or not only_feeds(op.result, nn.FloatProduct, Movement | nn.PadOp):
        return None
    return _without_roundings(op, rewrite) if is_seen_coarsely(op.result) else None


def drop_before_smooth(op: qnn.QuantizeOp, rewrite: Rewrite) -> SSAValue | None:
    """quantize(round(dequantize(a)) + round(dequantize(b))), and so for its kin, without them."""
    total, scale = op.input.owner, constant_value(op.scale)
    if not _is_smooth_of_rounded(total) or scale is None or dtype_of(op.result).itemsize > 1:
        return None
    assert isinstance(total, _Smooth)
    error = _RELATIVE_ERROR * sum(map(largest, filter(None, map(_source, total.operands))))
    error *= 0.5 if isinstance(total, nn.SoftmaxOp) else 1
    if not error <= _MOST_ERROR * abs(scale).min():
        raise Declined(total, "rounding its operands to float16 could move its result by a step")
    exact = _without_roundings(total, rewrite)
    return rewrite.emit(qnn.QuantizeOp(exact, op.quantization(), op.channel_axis), op)


def _is_smooth_of_rounded(op: object) -> bool:
    return isinstance(op, _Smooth) and all(map(_source, op.operands))


def _could_join_quantize(value: SSAValue, depth: int = 8) -> bool:
    """Whether `value` comes from integer arithmetic that could end in a requantize."""
    op = value.owner
    if depth and (step := Step.of(op)) is not None:
        return _could_join_quantize(step.input, depth - 1)
    if depth and isinstance(op, Selection):
        operands = data_operands(op)
        is_join = isinstance(op, nn.ConcatenateOp) and any(map(_source, operands))
        return is_join or any(_could_join_quantize(each, depth - 1) for each in operands)
    return _is_wide_dequantize(value) or _is_smooth_of_rounded(op)


def drop_around_division(op: qnn.QuantizeOp, rewrite: Rewrite) -> SSAValue | None:
    """quantize(round(round(y) / s), 1) -> quantize(y, s), a quarter of a step from it at most."""
    steps = before_float16(op.input)
    if steps is None or not isinstance(division := steps.owner, nn.DivideOp):
        return None
    real, scale, unit = before_float16(division.lhs), *map(constant_value, (division.rhs, op.scale))
    if real is None or scale is None or scale.ndim or unit is None or (unit != 1).any():
        return None
    # In this range, a value that overflows or underflows float16 quantizes as it would anyway.
    if (
        dtype_of(op.result).itemsize > 1
        or not _SMALLEST_NORMAL <= abs(scale) <= LARGEST_FLOAT16 / 256
    ):
        return None
    if not _could_join_quantize(real):
        return None
    to = qnn.Quantization(division.rhs, op.zero_point)
    return rewrite.emit(qnn.QuantizeOp(real, to, op.channel_axis), op)


RULES = [
    Rule(nn.CastOp, fold_bias),
    Rule(Movement | Extreme, sink_through_movement),
    Rule(Merge, sink_through_merge),
    Rule(nn.FloatProduct, drop_before_product),
    Rule(nn.MulOp | nn.DivideOp, drop_before_factor),
    Rule(qnn.QuantizeOp, drop_before_smooth),
    Rule(qnn.QuantizeOp, drop_around_division),
]
