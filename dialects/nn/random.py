"""Random numbers, as a function of a seed and a position."""

from collections.abc import Sequence

import numpy as np
from xdsl.dialects.builtin import I64, IntegerAttr, TensorType, i64
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, prop_def, var_operand_def

from qnnc.dialects.base import TensorOp, check_dtype, check_rank
from qnnc.dialects.tensors import FLOAT32, Shape, shape_of


@irdl_op_definition
class RandomOp(TensorOp):
    """Uniform between 0 and 1, and never either. Every run gives the same numbers.

    Element `i`, in row-major order, is `((w >> 9) + 1/2) / 2^23`. `w` is the first word of
    Threefry-2x32 with 20 rounds, for the counter `(i, c)`. The key is the seed, low word first.
    `c` starts as 0, and each of `steps` in turn makes it `c * 0x9E3779B1 + step`, modulo 2^32.
    """

    name = "nn.random"

    steps = var_operand_def(TensorType)
    seed = prop_def(IntegerAttr[I64])

    assembly_format = "`seed` $seed (`at` $steps^ `:` type($steps))? attr-dict `:` type($result)"

    def __init__(self, shape: Sequence[int], seed: int, steps: Sequence[SSAValue] = ()) -> None:
        super().__init__([], FLOAT32, shape, seed=IntegerAttr(seed, i64))
        self.operands = steps  # only an op without any takes a fixed shape from its type

    @property
    def key(self) -> tuple[int, int]:
        high, low = divmod(self.seed.value.data % 2**64, 2**32)
        return low, high

    def infer_shape(self) -> Shape:
        check_dtype("result", self.result, [FLOAT32])
        for step in self.steps:
            check_dtype("a step", step, [np.dtype(np.int64)])
            check_rank("a step", step, 0, "a scalar")
        return shape_of(self.result)
