"""Arranging a dot product's operands as its instruction reads them.

The reduction's depth loop splits into steps of the instruction's depth. The lhs is converted to
the instruction's type and stored with the depth last. The rhs is cut into panels as wide as the
tile, each of which the inner loop reads from end to end:

    rhs[batch..., column / width, other reductions..., depth / step, column % width, depth % step]

Zeros fill the last panel and the last step. Constant weights are packed here, once.
"""

from dataclasses import dataclass, field, replace
from typing import cast

import numpy as np
from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.instructions import DotProduct
from qnnc.codegen.targets import Target
from qnnc.dialects.program import Program
from qnnc.dialects.tensors import (
    DType,
    constant_value,
    dtype_of,
)
from qnnc.lowering.affine import dims, inverse, substitute
from qnnc.lowering.expressions import Expr, multiply_add, to_body
from qnnc.lowering.linalg.contraction import Contraction, Depthwise
from qnnc.lowering.linalg.implementations import (
    NARROW_SUMS,
    WINOGRAD,
    instruction_of,
    is_depthwise,
    ranked_options,
    uses,
)
from qnnc.lowering.linalg.narrow_sums import (
    JOINED,
    OUTLIERS,
    OutlierTable,
    has_fixed_strides,
    joined_of,
    outliers_of,
    weight_axes,
)
from qnnc.lowering.linalg.operands import PACKED, PackedInputs, Panels, pack_lhs
from qnnc.lowering.linalg.saturation import split_outliers
from qnnc.lowering.linalg.stems import merge_window_rows
from qnnc.lowering.linalg.tiles import Tile, stored_rhs
from qnnc.lowering.linalg.winograd import (
    Convolution3x3,
)
from qnnc.lowering.linalg.winograd_packing import pack_winograd
from qnnc.lowering.nest import Access, Nest, before, erase_unused, generics
from qnnc.lowering.stages import commit_to_target, require_stage


@dataclass(frozen=True)
class PackOperands(ModulePass):
    """Pack the weights and widen the activations of each dot product."""

    name = "pack-operands"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        require_stage(program, "linalg", self)
        block = program.main.body.block
        packer = _Packer(commit_to_target(program), OutlierTable(block))
        for generic in generics(block):
            nest = Nest.of(generic)
            if PACKED in nest.attributes:
                continue
            if uses(nest, WINOGRAD) and (match := Convolution3x3.match(nest)):
                packed = pack_winograd(match, packer.target, packer.inputs, before(generic))
            elif (tile := Tile.of(nest)) and (contraction := Contraction.match(nest)):
                packed = packer.pack(contraction, tile, before(generic))
            elif is_depthwise(nest) and (depthwise := Depthwise.match(nest)):
                packed = _pack_depthwise(depthwise, before(generic))
            else:
                continue
            generic.results[0].replace_all_uses_with(packed)
        packer.outliers.finish()
        erase_unused(block)


@dataclass
class _Packer:
    target: Target
    outliers: OutlierTable
    inputs: PackedInputs = field(default_factory=PackedInputs)

    def _without_outliers(self, contraction: Contraction) -> tuple[Contraction, Tile]:
        """For a layout that has put a symbolic size inside the window since the choice was made."""
        best, *_ = ranked_options(contraction.nest, self.target, exclude=[NARROW_SUMS, WINOGRAD])
        kept = {k: v for k, v in contraction.nest.attributes.items() if k not in (JOINED, OUTLIERS)}
        nest = replace(contraction.nest, attributes=kept | best.attributes)
        return replace(contraction, nest=nest), cast(Tile, Tile.of(nest))

    def pack(self, contraction: Contraction, tile: Tile, builder: Builder) -> SSAValue:
        if outliers_of(contraction.nest) and not has_fixed_strides(contraction):
            contraction, tile = self._without_outliers(contraction)
        instruction = instruction_of(contraction.nest, self.target)
        if not outliers_of(contraction.nest):
            contraction = merge_window_rows(contraction, instruction.depth, builder) or contraction
        _check_ranges(contraction, instruction)
        nest = contraction.nest
        step, lhs_dtype = instruction.depth, np.dtype(instruction.lhs)
        lhs, rhs = nest.inputs
        assert contraction.depth is not None
        depth, depth_axis = contraction.depth

        # The depth loop moves to the end and splits in two.
        extents = list(nest.shape + nest.reduction)
        depth_extent = extents.pop(depth)
        *others, outer, inner = dims(len(extents) + 2)
        loops = (*others[:depth], outer * step + inner, *others[depth:])

        padded_depth = depth_extent + -depth_extent % (step * joined_of(nest))
        extra = {depth_axis: padded_depth - depth_extent}
        lhs = self.inputs.access(
            builder, contraction, lhs_dtype, substitute(lhs.indices, loops), extra
        )
        weights, array, outliers = rhs.value, constant_value(rhs.value), ()
        rhs_dtype = stored_rhs(contraction, instruction)
        if array is not None and rhs_dtype != contraction.rhs_dtype:
            weights = array.view(contraction.rhs_dtype).astype(rhs_dtype)
        if outliers_of(nest):
            assert array is not None
            axes = weight_axes(contraction)
            split = split_outliers(array.transpose(axes), joined_of(nest))
            weights = split.kept.transpose(inverse(axes))
            reduction = [*range(len(nest.shape), len(extents)), len(extents) + 1]
            outliers = self.outliers.add(builder, nest, split, lhs, reduction)

        panels = Panels.of(contraction, tile.columns, depth, step)
        column = loops[contraction.column]
        quotients = list(substitute(rhs.indices, loops))
        quotients[panels.column_axis], quotients[panels.depth_axis] = column // panels.width, outer
        packed_rhs = Access(
            panels.pack(builder, weights, padded_depth),
            (*(quotients[axis] for axis in panels.order), column % panels.width, inner),
        )

        dtypes = lhs_dtype, rhs_dtype, dtype_of(nest.element_type)
        return replace(
            nest,
            inputs=(lhs, packed_rhs, *outliers),
            reduction=(*extents[len(nest.shape) :], padded_depth // step, step),
            body=_product_body(*dtypes, unread=len(outliers)),
            attributes={**nest.attributes, PACKED: UnitAttr()},
        ).emit(builder)


def _check_ranges(contraction: Contraction, instruction: DotProduct) -> None:
    """On the form that is packed, which may differ from the one that the choice was made for."""
    if not contraction.runs_fit:
        raise PassFailedException("a run along this product's depth could overflow 32 bits")
    if instruction.saturates and not outliers_of(contraction.nest):
        raise PassFailedException(f"{instruction.name} could saturate on this product's weights")


def _pack_depthwise(depthwise: Depthwise, builder: Builder) -> SSAValue:
    """Only the channels move, to the end. The kernel widens and interleaves as it loads."""
    if dtype_of(depthwise.nest.element_type) == np.int64:
        raise PassFailedException("a depthwise product's sums must fit 32 bits")
    nest, dtype, axis = depthwise.nest, depthwise.lhs_dtype, depthwise.lhs_channel_axis
    lhs, rhs = nest.inputs
    if axis != len(lhs.indices) - 1:
        indices = (*lhs.indices[:axis], *lhs.indices[axis + 1 :], lhs.indices[axis])
        lhs = Access(pack_lhs(builder, lhs.value, dtype, dtype, axis, (0,) * len(indices)), indices)
    attributes = {**nest.attributes, PACKED: UnitAttr()}
    return replace(nest, inputs=(lhs, rhs), attributes=attributes).emit(builder)


def _product_body(*dtypes: DType, unread: int) -> Block:
    lhs, rhs, total = (Expr((), dtype) for dtype in dtypes)
    others = [Expr((), total.dtype) for _ in range(unread)]
    return to_body([lhs, rhs, *others, total], multiply_add(total, lhs, rhs))
