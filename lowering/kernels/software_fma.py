"""A fused multiply-add with the right bits, for a CPU that has none.

The product is exact in float64. The sum is rounded there to odd, which keeps a trace of whatever
was lost, so that the second rounding to float32 gives what a single one would.
"""

from functools import cache

import numpy as np
from xdsl.ir import Block

from qnnc.dialects.tensors import FLOAT32
from qnnc.lowering.ir.expressions import Expr, to_body, where


@cache
def software_fma() -> Block:
    parameters = [Expr((), FLOAT32) for _ in range(3)]
    lhs, rhs, addend = (parameter.astype(np.float64) for parameter in parameters)
    product = lhs * rhs
    total = product + addend
    addend_taken = total - product
    lost = (product - (total - addend_taken)) + (addend - addend_taken)

    bits = total.bits_as(np.int64)
    outward = where(total < 0, 0 - lost, lost)
    odd = where(outward > 0, bits | 1, where(outward < 0, (bits - 1) | 1, bits))
    return to_body(parameters, odd.bits_as(np.float64).astype(FLOAT32))
