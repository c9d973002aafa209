"""The ops that take their elements one after another. Each is a routine."""

from math import prod

from qnnc.dialects import nn
from qnnc.lowering.ir.expressions import Expr
from qnnc.lowering.routines.cumulative_sum import CumulativeSum
from qnnc.lowering.routines.scattering import Scatter
from qnnc.lowering.to_linalg.emitter import Emitter, lower


def _in_words(emitter: Emitter, values: Expr) -> Expr:
    """A thread of a GPU stores no less than 32 bits."""
    is_narrow = values.dtype.itemsize < 4
    return emitter.store(values.astype("int32")) if is_narrow else values


@lower.register
def cumulative_sum(op: nn.CumulativeSumOp, emitter: Emitter) -> Expr:
    input, axis = emitter[op.input], op.summed_axis
    terms, shape = _in_words(emitter, input), input.shape
    sizes = prod(shape[:axis]), shape[axis], prod(shape[axis + 1 :])
    routine = CumulativeSum(*sizes, terms.dtype, op.exclusive is not None, op.reverse is not None)
    (sums,) = emitter.call(routine, terms)
    return emitter.reshape(sums, shape).astype(input.dtype)


@lower.register
def scatter(op: nn.ScatterOp, emitter: Emitter) -> Expr:
    input, updates = (_in_words(emitter, emitter[each]) for each in (op.input, op.updates))
    (rows, columns), (count, _) = input.shape, updates.shape
    routine = Scatter(rows, columns, count, input.dtype, op.combination.data)
    (result,) = emitter.call(routine, input, emitter[op.indices], updates)
    return result.astype(emitter[op.input].dtype)
