"""The ways to round when a scale changes.

`half_even` multiplies in float32. The other two use integers only. They write the float64 ratio of
the scales as `m * 2^(e - 31)` with `m` an integer of 31 bits, multiply by that exactly, and round
once: `upward` breaks ties toward positive infinity, and `to_nearest` away from zero.
"""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import StringAttr
from xdsl.ir import SSAValue

from qnnc.dialects.base import require
from qnnc.dialects.tensors import constant_value

HALF_EVEN, UPWARD, TO_NEAREST = ROUNDINGS = ("half_even", "upward", "to_nearest")
TWICE = "twice"
"""Only `qnn.rescale` has it."""

ROUNDING = " (`rounding` $rounding^)?"


def check_rounding(rounding: StringAttr, scales: Sequence[SSAValue], output: SSAValue) -> None:
    require(rounding.data in ROUNDINGS, f"rounding must be one of {ROUNDINGS}, not {rounding}")
    if rounding.data == HALF_EVEN:
        return
    values = [constant_value(scale) for scale in (*scales, output)]
    require(
        all(each is not None and np.isfinite(each).all() for each in values) and np.all(values[-1]),
        f"rounding {rounding} needs finite constant scales, and an output scale other than 0",
    )
