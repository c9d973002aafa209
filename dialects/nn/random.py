"""Random numbers, as a function of a seed and a position."""

from collections.abc import Sequence

from xdsl.dialects.builtin import I64, IntegerAttr, i64
from xdsl.irdl import irdl_op_definition, prop_def

from qnnc.dialects.base import TensorOp, check_dtype
from qnnc.dialects.tensors import FLOAT32, Shape, shape_of


@irdl_op_definition
class RandomOp(TensorOp):
    """Uniform between 0 and 1, and never either. Every run gives the same numbers.

    Element `i`, in row-major order, is `((w >> 9) + 1/2) / 2^23`. `w` is the first word of
    Threefry-2x32 with 20 rounds, for the counter `(i, 0)`. The key is the seed, low word first.
    """

    name = "nn.random"

    seed = prop_def(IntegerAttr[I64])

    assembly_format = "`seed` $seed attr-dict `:` type($result)"

    def __init__(self, shape: Sequence[int], seed: int) -> None:
        super().__init__([], FLOAT32, shape, seed=IntegerAttr(seed, i64))

    @property
    def key(self) -> tuple[int, int]:
        high, low = divmod(self.seed.value.data % 2**64, 2**32)
        return low, high

    def infer_shape(self) -> Shape:
        check_dtype("result", self.result, [FLOAT32])
        return shape_of(self.result)
