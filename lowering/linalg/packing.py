"""Arranging a dot product's operands as its instruction reads them.

The reduction's depth loop splits into steps of the instruction's depth. The lhs is converted to
the instruction's type and stored with the depth last. The rhs is cut into panels as wide as the
tile, each of which the inner loop reads from end to end:

    rhs[batch..., column / width, other reductions..., depth / step, column % width, depth % step]

Zeros fill the last panel and the last step. Constant weights are packed here, once.
"""

from dataclasses import dataclass, field, replace
from functools import reduce
from operator import add, mul

import numpy as np
from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects import tensor
from xdsl.dialects.builtin import ModuleOp, UnitAttr
from xdsl.ir import Block, SSAValue
from xdsl.passes import ModulePass

from qnnc.codegen.targets import Target
from qnnc.dialects.program import Program
from qnnc.dialects.tensors import (
    DType,
    Shape,
    constant_op,
    constant_value,
    dtype_of,
    shape_of,
    signless,
)
from qnnc.lowering.affine import Indices, dims, inverse, position, substitute
from qnnc.lowering.expressions import Expr, multiply_add, to_body
from qnnc.lowering.linalg.contraction import Contraction, Depthwise
from qnnc.lowering.linalg.implementations import WINOGRAD, instruction_of, is_depthwise, uses
from qnnc.lowering.linalg.narrow_sums import OutlierTable, joined_of, outliers_of, weight_axes
from qnnc.lowering.linalg.saturation import split_outliers
from qnnc.lowering.linalg.tiles import Tile
from qnnc.lowering.linalg.winograd import (
    AT,
    BT,
    PATCH,
    SIDE,
    Convolution3x3,
    transform_filters,
    unscale,
)
from qnnc.lowering.nest import Access, Nest, before, erase_unused, generics
from qnnc.lowering.padding import Padding
from qnnc.lowering.stages import commit_to_target, require_stage

PACKED = "packed"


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
                packed = packer.pack_winograd(match, before(generic))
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
    packed_lhs: dict[tuple[SSAValue, DType, DType, int, Shape], SSAValue] = field(
        default_factory=dict
    )
    """Products that read the same tensor share its packed form."""

    def pack(self, contraction: Contraction, tile: Tile, builder: Builder) -> SSAValue:
        nest = contraction.nest
        instruction = instruction_of(nest, self.target)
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
        lhs = self._lhs(builder, contraction, lhs_dtype, substitute(lhs.indices, loops), extra)
        weights, outliers = rhs.value, ()
        if outliers_of(nest):
            axes, array = weight_axes(contraction), constant_value(rhs.value)
            assert array is not None
            split = split_outliers(array.transpose(axes), joined_of(nest))
            weights = builder.insert(constant_op(split.kept.transpose(inverse(axes)))).result
            reduction = [*range(len(nest.shape), len(extents)), len(extents) + 1]
            outliers = self.outliers.add(builder, nest, split, lhs, reduction)

        panels = _Panels.of(contraction, tile.columns, depth, step)
        column = loops[contraction.column]
        quotients = list(substitute(rhs.indices, loops))
        quotients[panels.column_axis], quotients[panels.depth_axis] = column // panels.width, outer
        packed_rhs = Access(
            panels.pack(builder, weights, padded_depth),
            (*(quotients[axis] for axis in panels.order), column % panels.width, inner),
        )

        dtypes = lhs_dtype, contraction.rhs_dtype, dtype_of(nest.element_type)
        return replace(
            nest,
            inputs=(lhs, packed_rhs, *outliers),
            reduction=(*extents[len(nest.shape) :], padded_depth // step, step),
            body=_product_body(*dtypes, unread=len(outliers)),
            attributes={**nest.attributes, PACKED: UnitAttr()},
        ).emit(builder)

    def pack_winograd(self, match: Convolution3x3, builder: Builder) -> SSAValue:
        """`576 y[p] = sum(At[p % 4, i] * U[i] * Bt[i, a] * image[p / 4 * 4 + a])`, on both axes."""
        contraction, nest = match.contraction, match.contraction.nest
        tile, step = Tile.of(nest), instruction_of(nest, self.target).depth
        assert tile is not None
        parallel, (outer, inner) = dims(len(nest.shape)), dims(2, len(nest.shape) + 4)
        points, cells = dims(2, len(nest.shape)), dims(2, len(nest.shape) + 2)
        corners = [
            loop // SIDE * SIDE if dim in match.pixel else loop for dim, loop in enumerate(parallel)
        ]
        indices = substitute(nest.inputs[0].indices, (*corners, *cells, outer * step + inner))
        sides = zip(match.image_axes, match.pixel, strict=True)
        extra = {axis: -nest.shape[dim] % SIDE for axis, dim in sides}
        inputs = [self._lhs(builder, contraction, contraction.lhs_dtype, indices, extra)]

        filters, depth = transform_filters(match.filters), nest.reduction[-1]
        panels = _Panels(0, tile.columns, 3, step, [0, 1, 2, 3])
        packed = panels.pack(builder, builder.insert(constant_op(filters)).result, depth)
        panel, lane = (
            parallel[contraction.column] // tile.columns,
            parallel[contraction.column] % tile.columns,
        )
        inputs.append(Access(packed, (panel, *points, outer, lane, inner)))
        at, bt = (builder.insert(constant_op(each.astype(np.int8))).result for each in (AT, BT))
        for dim, point, cell in zip(match.pixel, points, cells, strict=True):
            inputs += [Access(at, (parallel[dim] % SIDE, point)), Access(bt, (point, cell))]

        dtypes = [contraction.lhs_dtype, *(dtype_of(each.value) for each in inputs[1:])]
        factors, total = [Expr((), dtype) for dtype in dtypes], Expr((), np.dtype(np.int32))
        product = reduce(mul, (factor.astype(total.dtype) for factor in factors))
        scaled = replace(
            nest,
            inputs=tuple(inputs),
            reduction=(*[PATCH] * 4, depth // step, step),
            body=to_body([*factors, total], total + product),
            attributes={**nest.attributes, PACKED: UnitAttr()},
        ).emit(builder)
        body = to_body([total, Expr((), total.dtype)], unscale(total))
        return Nest(nest.shape, (Access(scaled, parallel),), body).emit(builder)

    def _lhs(
        self,
        builder: Builder,
        contraction: Contraction,
        dtype: DType,
        indices: Indices,
        extra: dict[int, int],
    ) -> Access:
        """The lhs as `dtype`, with its depth last and `extra` cells at the end of some axes."""
        assert contraction.depth is not None
        axis, value = contraction.depth[1], contraction.nest.inputs[0].value
        high = tuple(extra.get(each, 0) for each in range(len(indices)))
        if (key := (value, contraction.lhs_dtype, dtype, axis, high)) not in self.packed_lhs:
            self.packed_lhs[key] = _pack_lhs(builder, *key)
        return Access(self.packed_lhs[key], (*indices[:axis], *indices[axis + 1 :], indices[axis]))


def _pack_lhs(
    builder: Builder,
    value: SSAValue,
    dtype: DType,
    wide: DType,
    depth_axis: int,
    extra: Shape,
) -> SSAValue:
    """Convert first and pad after, so that the conversion can fuse with the producer."""
    rank = len(shape_of(value))
    padding = Padding((0,) * rank, (0,) * rank, _zero(builder, dtype))
    if isinstance(value.owner, tensor.PadOp):
        value, padding = value.owner.source, Padding.of(value.owner)
    order = [*(axis for axis in range(rank) if axis != depth_axis), depth_axis]
    filler = _convert(builder, padding.value, [], dtype, wide)
    padding = Padding(padding.low, tuple(map(add, padding.high, extra)), filler).permuted(order)
    return padding.emit(builder, _convert(builder, value, order, dtype, wide))


def _pack_depthwise(depthwise: Depthwise, builder: Builder) -> SSAValue:
    """Only the channels move, to the end. The kernel widens and interleaves as it loads."""
    nest, dtype, axis = depthwise.nest, depthwise.lhs_dtype, depthwise.lhs_channel_axis
    lhs, rhs = nest.inputs
    if axis != len(lhs.indices) - 1:
        indices = (*lhs.indices[:axis], *lhs.indices[axis + 1 :], lhs.indices[axis])
        lhs = Access(
            _pack_lhs(builder, lhs.value, dtype, dtype, axis, (0,) * len(indices)), indices
        )
    attributes = {**nest.attributes, PACKED: UnitAttr()}
    return replace(nest, inputs=(lhs, rhs), attributes=attributes).emit(builder)


@dataclass(frozen=True)
class _Panels:
    column_axis: int
    width: int
    depth_axis: int
    step: int
    order: list[int]
    """The axes of the rhs as they are stored. The remainders of the two split axes follow."""

    @staticmethod
    def of(contraction: Contraction, width: int, depth: int, step: int) -> "_Panels":
        loops = [position(index) or 0 for index in contraction.nest.inputs[1].indices]
        column_axis = contraction.nest.inputs[1].indices.index(dims(1, contraction.column)[0])
        depth_axis, rank = loops.index(depth), len(contraction.nest.shape)
        order = sorted(
            range(len(loops)),
            key=lambda axis: (
                axis == depth_axis,
                loops[axis] >= rank,
                axis == column_axis,
                loops[axis],
            ),
        )
        return _Panels(column_axis, width, depth_axis, step, order)

    def pack(self, builder: Builder, value: SSAValue, depth: int) -> SSAValue:
        """`depth` is what zeros fill the depth up to."""
        shape, order = shape_of(value), self.order
        splits = {self.column_axis: self.width, self.depth_axis: self.step}
        extra = tuple(
            depth - size if axis == self.depth_axis else -size % splits.get(axis, 1)
            for axis, size in enumerate(shape)
        )
        quotients = [(shape[axis] + extra[axis]) // splits.get(axis, 1) for axis in order]

        if (array := constant_value(value)) is not None:
            padded = np.pad(array, [(0, each) for each in extra]).transpose(order)
            column = order.index(self.column_axis)
            split = (*quotients[: column + 1], self.width, *quotients[column + 1 :], self.step)
            packed = np.moveaxis(padded.reshape(split), column + 1, -2)
            return builder.insert(constant_op(packed)).result

        padding = Padding((0,) * len(shape), extra, _zero(builder, dtype_of(value)))
        *loops, lane, inner = dims(len(shape) + 2)
        indices = [loops[axis] for axis in inverse(order)]
        indices[self.column_axis] = indices[self.column_axis] * self.width + lane
        indices[self.depth_axis] = indices[self.depth_axis] * self.step + inner
        source = Access(padding.emit(builder, value), tuple(indices))
        return Nest.copy(source, (*quotients, self.width, self.step)).emit(builder)


def _zero(builder: Builder, dtype: DType) -> SSAValue:
    return builder.insert(constant_op(np.zeros((), signless(dtype)))).result


def _convert(
    builder: Builder, value: SSAValue, order: list[int], source: DType, to: DType
) -> SSAValue:
    """Widen a tensor, and store its axes in `order`."""
    if (array := constant_value(value)) is not None:
        converted = array.view(source).astype(to).view(signless(to))
        return builder.insert(constant_op(converted.transpose(order))).result
    if source == to and order == sorted(order):
        return value
    loops, element = dims(len(order)), Expr((), source)
    return Nest(
        tuple(shape_of(value)[axis] for axis in order),
        (Access(value, tuple(loops[axis] for axis in inverse(order))),),
        to_body([element, Expr((), to)], element.astype(to)),
    ).emit(builder)


def _product_body(*dtypes: DType, unread: int) -> Block:
    lhs, rhs, total = (Expr((), dtype) for dtype in dtypes)
    others = [Expr((), total.dtype) for _ in range(unread)]
    return to_body([lhs, rhs, *others, total], multiply_add(total, lhs, rhs))
