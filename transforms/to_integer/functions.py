"""Functions of one quantized tensor: those with a `qnn` op, and any other as a table."""

import numpy as np
from xdsl.ir import Operation, SSAValue

from qnnc import reference
from qnnc.artifact.sizes import MAX_SIZE, is_fixed
from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import (
    NARROW_INTEGERS,
    Array,
    constant_value,
    dtype_of,
    every_value,
    scalar_value,
    shape_of,
)
from qnnc.transforms.rewriting import Declined, Rewrite, Rule
from qnnc.transforms.to_integer.float_paths import is_finite
from qnnc.transforms.to_integer.movement_ops import Clamp
from qnnc.transforms.to_integer.preconditions import (
    dequantized,
    largest,
    require_multiplier,
    require_no_overflow,
    require_positive,
    require_ratio,
    require_scalars,
)

_TABLE_FORMS: dict[type, type[qnn.TableOp]] = {kind.FUNCTION: kind for kind in qnn.TABLE_OPS}

_Elementwise = nn.UnaryOp | nn.BinaryOp | nn.SelectOp | nn.CastOp | qnn.DequantizeOp

_SOFTMAX_TOLERANCE = 1 / 16
"""How many output steps the rounding of the exponentials may cost at worst."""


def map_integers(op: qnn.QuantizeOp, rewrite: Rewrite) -> SSAValue | None:
    """quantize(f(dequantize(x))) -> qnn.f(x)."""
    function = op.input.owner
    has_form = isinstance(function, nn.LeakyReluOp | nn.SoftmaxOp) or type(function) in _TABLE_FORMS
    if not has_form or not isinstance(function, nn.UnaryOp | nn.SoftmaxOp):
        return None
    if (source := dequantized(function.input)) is None:
        return None
    if dtype_of(op.result) not in NARROW_INTEGERS:
        return None
    require_scalars(function, source, op)
    operands = source.input, source.quantization(), op.quantization()

    if isinstance(function, nn.SoftmaxOp):
        _require_accurate_softmax(function, source, op)
        return rewrite.emit(qnn.SoftmaxOp(*operands, function.reduced_axis), function)
    if isinstance(function, nn.LeakyReluOp):
        alpha = function.alpha.value.data
        require_multiplier(function, source.scale, op.scale)
        if (scale := constant_value(source.scale)) is None:
            raise Declined(function, "its scale is not constant")
        # The integer op takes the sign from the stored value.
        require_positive(function, source.scale)
        require_ratio(function, scale * np.float32(alpha), constant_value(op.scale))
        require_no_overflow(function, largest(source) * max(1, abs(alpha)))
        return rewrite.emit(qnn.LeakyReluOp(*operands, alpha), function)
    return rewrite.emit(_TABLE_FORMS[type(function)](*operands), function)


def _require_accurate_softmax(
    softmax: nn.SoftmaxOp, source: qnn.DequantizeOp, op: qnn.QuantizeOp
) -> None:
    require_positive(softmax, source.scale)
    if (scale := constant_value(op.scale)) is None or not is_finite(source.result):
        raise Declined(softmax, "its scales are not constants of a moderate size")
    # Each exponential is off by up to half a unit, in the numerator and all over the sum.
    steps_in_one = float(1 / abs(scale.reshape(())))
    largest_output = min(steps_in_one, 2.0 ** (8 * dtype_of(op.result).itemsize))
    shape = shape_of(softmax.input)
    length = shape[softmax.reduced_axis]
    # Attention's scores are square, so the limit on a tensor's size bounds a run-time length.
    longest = length if is_fixed(length) else MAX_SIZE ** (1 / shape.count(length))
    error = (steps_in_one + longest * largest_output) / (2 * qnn.SoftmaxOp.ONE)
    if not error <= _SOFTMAX_TOLERANCE:
        raise Declined(softmax, "its output steps are too fine for 30-bit exponentials")


def tabulate(op: qnn.QuantizeOp, rewrite: Rewrite) -> SSAValue | None:
    """quantize(any elementwise function of dequantize(x)) -> table[x], for an 8-bit x."""
    last = op.input.owner
    if not isinstance(last, _Elementwise) or isinstance(last, qnn.DequantizeOp):
        return None
    if (found := _function_of_one_tensor(op.input)) is None:
        return None
    stored, ops = found
    require_scalars(last, op, *(each for each in ops if isinstance(each, qnn.DequantizeOp)))
    if dtype_of(stored).itemsize > 1:
        raise Declined(last, "a table would need more than 256 entries")
    if any(constant_value(each) is None for each in op.quantization()):
        raise Declined(last, "a table needs constant parameters")

    values = {stored: every_value(dtype_of(stored))}
    for each in (*ops, op):
        operands = [values[value] if value in values else _scalar(value) for value in each.operands]
        values[each.results[0]] = reference.evaluate(each, operands)[0]
    if stored.type == op.result.type and np.array_equal(values[op.result], values[stored]):
        return stored
    looked_up = rewrite.emit(nn.GatherOp(rewrite.constant(values[op.result]), stored, 0), last)
    return rewrite.emit(nn.ReshapeOp(looked_up, shape_of(op.result)), last)


def _function_of_one_tensor(result: SSAValue) -> tuple[SSAValue, list[Operation]] | None:
    """The one stored tensor that `result` depends on, and the ops between, in order."""
    stored: set[SSAValue] = set()
    ops: dict[Operation, None] = {}
    pending = [(result, False)]
    while pending:
        value, has_operands = pending.pop()
        op = value.owner
        if (constant := constant_value(value)) is not None:
            if constant.size > 1:
                return None
        elif dtype_of(value) in NARROW_INTEGERS and not _is_stored_clamp(op):
            stored.add(value)
        elif not isinstance(op, _Elementwise) or len(stored) > 1:
            return None
        elif has_operands:
            ops[op] = None
        elif op not in ops:
            pending.append((value, True))
            # Vectors of parameters do not end the search: the caller gives them as its reason.
            is_per_axis = isinstance(op, qnn.DequantizeOp) and op.channel_axis is not None
            operands = op.operands[:1] if is_per_axis else op.operands
            pending.extend((operand, False) for operand in operands)
    if len(stored) != 1 or not any(isinstance(op, qnn.DequantizeOp) for op in ops):
        return None
    (input,) = stored
    is_parameter = any(isinstance(op, qnn.DequantizeOp) and input in op.operands[1:] for op in ops)
    return None if is_parameter else (input, list(ops))


def _is_stored_clamp(op: object) -> bool:
    """A ReLU on one side of a diamond has moved onto the stored values by now."""
    if not isinstance(op, Clamp):
        return False
    return any(scalar_value(each) is not None for each in op.operands)


def _scalar(value: SSAValue) -> Array:
    scalar = scalar_value(value)
    assert scalar is not None
    return scalar


FUNCTION_RULE = Rule(qnn.QuantizeOp, map_integers)
TABLE_RULE = Rule(qnn.QuantizeOp, tabulate, is_last_resort=True)
