"""Recognising a product in a nest, whatever op it came from."""

from dataclasses import dataclass
from functools import cached_property
from math import gcd, prod

import numpy as np
from xdsl.dialects import arith, math
from xdsl.ir import Operation, SSAValue
from xdsl.ir.affine import AffineBinaryOpExpr, AffineBinaryOpKind, AffineConstantExpr
from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import is_fixed
from qnnc.codegen.instructions import DotProduct
from qnnc.dialects.tensors import Array, DType, dtype_of
from qnnc.lowering.ir.affine import Indices, Linear, position, used_dims
from qnnc.lowering.ir.bodies import yielded
from qnnc.lowering.ir.nest import Nest
from qnnc.transforms.integer_ranges import INT32_MAX, largest_of_type


@dataclass(frozen=True)
class Contraction:
    """`result[batch, row, column] += lhs[batch, row, k] * rhs[batch, k, column]`.

    Batch, row and k may each be several loops. In a convolution the rows are the pixels, the
    columns are the output channels, and k is the input channels and the window's taps.
    """

    nest: Nest
    lhs_dtype: DType
    rhs_dtype: DType
    column: int
    batch: tuple[int, ...]
    rows: tuple[int, ...]
    known_depth: tuple[int, int] | None = None
    """The `depth`, where a row's loop steps along the same axis."""

    @staticmethod
    def match(nest: Nest) -> "Contraction | None":
        dtypes = _factor_dtypes(nest)
        if dtypes is None:
            return None
        lhs, rhs, *_ = nest.inputs
        parallel = range(len(nest.shape))
        strided = Linear.of(lhs.indices, [1] * len(lhs.indices)).strides
        in_rhs = [dim for dim in parallel if dim in used_dims(rhs.indices)]
        columns = [dim for dim in in_rhs if dim not in strided]
        if not columns:
            return None
        batch = tuple(dim for dim in in_rhs if dim != columns[-1])
        rows = tuple(dim for dim in parallel if dim not in in_rhs)
        return Contraction(nest, *dtypes, columns[-1], batch, rows)

    @staticmethod
    def of(nest: Nest) -> "Contraction":
        if (contraction := Contraction.match(nest)) is None:
            raise PassFailedException("only a sum of products can have a product's implementation")
        return contraction

    @property
    def row_count(self) -> int:
        return prod(self.nest.shape[dim] for dim in self.rows)

    @property
    def column_count(self) -> int:
        return self.nest.shape[self.column]

    @cached_property
    def group_width(self) -> int:
        """Runs of this many columns share their lhs. It is 0 if all the columns do."""
        return group_width(self.nest.inputs[0].indices, self.column)

    @cached_property
    def depth(self) -> tuple[int, int] | None:
        """The reduction loop that alone steps along an axis of the lhs, and that axis."""
        if self.known_depth is not None:
            return self.known_depth
        for axis, index in enumerate(self.nest.inputs[0].indices):
            match list(Linear.of([index], [1]).strides.items()):
                case [(dim, 1)] if dim >= len(self.nest.shape):
                    return dim, axis
        return None

    @property
    def weight_axes(self) -> list[int]:
        """The axes of the rhs in the order column, taps, depth."""
        assert self.depth is not None
        loops, depth = [position(each) or 0 for each in self.nest.inputs[1].indices], self.depth[0]
        return sorted(range(len(loops)), key=lambda axis: (loops[axis] == depth, loops[axis]))

    @property
    def runs_fit(self) -> bool:
        """64-bit sums gather one run along the depth at a time, and each run must fit 32 bits."""
        if dtype_of(self.nest.element_type) != np.int64:
            return True
        assert self.depth is not None
        run = self.nest.extents[self.depth[0]]
        product = largest_of_type(self.lhs_dtype) * largest_of_type(self.rhs_dtype)
        return is_fixed(run) and run * product <= INT32_MAX


def group_width(indices: Indices, column: int) -> int:
    """For how many steps of that loop the indices stay the same, or 0 if for all.

    Any other quotient or remainder among them makes it 1.
    """
    width = 0
    for _, term in Linear.of(indices, [1] * len(indices)).terms:
        match term:
            case AffineBinaryOpExpr(
                AffineBinaryOpKind.FloorDiv, dividend, AffineConstantExpr(divisor)
            ) if position(dividend) == column:
                width = gcd(width, divisor)
            case _:
                width = 1
    return width


def positive_part(weights: Array) -> Array:
    """`np.maximum(weights, 0)`, which NumPy does not vectorize."""
    return weights & ~(weights >> 8 * weights.itemsize - 1)


def column_loop(nest: Nest) -> int:
    return Contraction.of(nest).column


@dataclass(frozen=True)
class Depthwise:
    """`result[pixel, channel] += lhs[pixel + tap, channel] * rhs[tap, channel]`."""

    nest: Nest
    lhs_dtype: DType
    rhs_dtype: DType
    channel: int
    lhs_channel_axis: int

    @staticmethod
    def match(nest: Nest) -> "Depthwise | None":
        if (dtypes := _factor_dtypes(nest)) is None:
            return None
        lhs, rhs, *_ = nest.inputs
        channels = [dim for dim in used_dims(rhs.indices) if dim < len(nest.shape)]
        indices = [Linear.of([index], [1]) for index in lhs.indices]
        if len(channels) != 1 or any(index.terms for index in indices):
            return None
        axes = [axis for axis, index in enumerate(indices) if index.strides[channels[0]] == 1]
        return Depthwise(nest, *dtypes, channels[0], axes[0]) if axes else None

    @property
    def itemsize(self) -> int:
        return max(self.lhs_dtype.itemsize, self.rhs_dtype.itemsize)

    def register_channels(self, instruction: DotProduct) -> int:
        """The channels taken at a time. As stored, they fill one operand of the instruction."""
        operand_bytes = instruction.lanes * instruction.depth * np.dtype(instruction.lhs).itemsize
        return operand_bytes // self.itemsize


def _factor_dtypes(nest: Nest) -> tuple[DType, DType] | None:
    """The types of `a` and `b`, if the body is `sum + widen(a) * widen(b)`."""
    if len(nest.inputs) != 2 or not nest.reduction:
        return None
    *arguments, total = nest.body.args
    add = yielded(nest.body).owner
    if type(add) is math.FmaOp and tuple(add.operands) == nest.body.args:
        return dtype_of(total), dtype_of(total)
    if type(add) is not arith.AddiOp or add.operands[0] is not total:
        return None
    if type(multiply := add.operands[1].owner) is not arith.MuliOp:
        return None
    lhs, rhs = map(_widened_dtype, (factor.owner for factor in multiply.operands), arguments)
    return None if lhs is None or rhs is None else (lhs, rhs)


def _widened_dtype(op: Operation | object, argument: SSAValue) -> DType | None:
    if not isinstance(op, arith.ExtSIOp | arith.ExtUIOp) or op.operands[0] is not argument:
        return None
    kind = "u" if isinstance(op, arith.ExtUIOp) else "i"
    return np.dtype(f"{kind}{dtype_of(argument).itemsize}")
