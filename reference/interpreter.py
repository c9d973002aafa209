"""Evaluating one op, or a function op by op."""

from collections.abc import Sequence
from functools import singledispatch

import numpy as np
from xdsl.ir import Operation

from qnnc.dialects.program import describe
from qnnc.dialects.tensors import Array, constant_value, dtype_of
from qnnc.errors import UnsupportedError


@singledispatch
def meaning(op: Operation, *operands: Array) -> Array | tuple[Array, ...]:
    """Each op registers its meaning here, as a function of its operands' values."""
    if len(op.results) == 1 and (constant := constant_value(op.results[0])) is not None:
        return constant
    raise UnsupportedError(f"{describe(op)} has no reference meaning")


def evaluate(op: Operation, operands: Sequence[Array]) -> list[Array]:
    """The op's results."""
    # Overflow and NaN are part of the ops' definitions, and no cause for a warning.
    with np.errstate(all="ignore"):
        values = meaning(op, *operands)
        pairs = zip(values if isinstance(values, tuple) else [values], op.results, strict=True)
        return [np.asarray(value).astype(dtype_of(result), copy=False) for value, result in pairs]
