"""Arranging a product's operands for a GPU.

Both are stored with the depth last, and padded so that each run along it is whole aligned chunks.
A tile of either is then rows of bytes, and one piece of code copies both to shared memory.
"""

from dataclasses import dataclass, field, replace

import numpy as np
from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects import tensor
from xdsl.dialects.builtin import IntegerAttr, ModuleOp, StringAttr, UnitAttr
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import PassFailedException

from qnnc.dialects.program import NODE, Program
from qnnc.dialects.tensors import constant_op, constant_value, dtype_of, shape_of
from qnnc.lowering.affine import dims, inverse, position, substitute
from qnnc.lowering.expressions import Expr, to_body
from qnnc.lowering.linalg.contraction import Contraction
from qnnc.lowering.linalg.implementations import IMPLEMENTATION, LOOPS
from qnnc.lowering.linalg.operands import PACKED
from qnnc.lowering.linalg.tiles import TILE
from qnnc.lowering.nest import Access, Nest, before, erase_unused, generics
from qnnc.lowering.padding import Padding
from qnnc.lowering.stages import commit_to_gpu, require_stage
from qnnc.lowering.to_gpu.implementations import SPLITS
from qnnc.lowering.to_gpu.tiles import chunk_bytes


@dataclass(frozen=True)
class PackGpuOperands(ModulePass):
    """Put the depth of each product's operands last, and split the reductions that ask for it."""

    name = "pack-gpu-operands"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        require_stage(program, "linalg", self)
        commit_to_gpu(program, self)
        block, packer = program.main.body.block, _Packer()
        for generic in generics(block):
            nest = Nest.of(generic)
            if TILE not in nest.attributes or PACKED in nest.attributes:
                continue
            builder = before(generic)
            packed = packer.pack(nest, builder)
            if isinstance(splits := nest.attributes.get(SPLITS), IntegerAttr):
                packed = _split(packed, splits.value.data, builder)
            generic.results[0].replace_all_uses_with(packed.emit(builder))
        erase_unused(block)


@dataclass
class _Packer:
    packed_lhs: dict[tuple[SSAValue, int, int], SSAValue] = field(default_factory=dict)
    """Products that read the same tensor share its packed form."""

    def pack(self, nest: Nest, builder: Builder) -> Nest:
        contraction = Contraction.match(nest)
        if not contraction or not contraction.depth or not (chunk := chunk_bytes(contraction)):
            raise PassFailedException("only an 8-bit product can have a tile")
        (lhs, rhs), (depth, lhs_axis) = nest.inputs, contraction.depth
        extra = -nest.reduction[-1] % chunk

        lhs_order = sorted(range(len(lhs.indices)), key=lambda axis: axis == lhs_axis)
        if (key := (lhs.value, lhs_axis, extra)) not in self.packed_lhs:
            # Zeros in the rhs cancel whatever pads the lhs, so an image's own padding can grow.
            pad = lhs.value.owner if isinstance(lhs.value.owner, tensor.PadOp) else None
            self.packed_lhs[key] = _arrange(builder, lhs.value, lhs_order, extra, pad)

        loops = [position(index) or 0 for index in rhs.indices]
        rhs_order = sorted(
            range(len(loops)),
            key=lambda axis: (loops[axis] == depth, loops[axis] >= len(nest.shape)),
        )
        packed_rhs = _arrange(builder, rhs.value, rhs_order, extra)
        return replace(
            nest,
            inputs=(
                Access(self.packed_lhs[key], tuple(lhs.indices[axis] for axis in lhs_order)),
                Access(packed_rhs, tuple(rhs.indices[axis] for axis in rhs_order)),
            ),
            reduction=(*nest.reduction[:-1], nest.reduction[-1] + extra),
            attributes={**nest.attributes, PACKED: UnitAttr()},
        )


def _arrange(
    builder: Builder, value: SSAValue, order: list[int], extra: int, pad: tensor.PadOp | None = None
) -> SSAValue:
    """With its axes in `order`, and the last longer by `extra`: zeros, or more of `pad`."""
    none, is_in_order = (0,) * len(order), order == sorted(order)
    if is_in_order and extra == 0:
        return value
    if (array := constant_value(value)) is not None:
        widths = [*zip(none[1:], none[1:], strict=True), (0, extra)]
        return builder.insert(constant_op(np.pad(array.transpose(order), widths))).result

    if pad is None:
        zero = builder.insert(constant_op(np.zeros((), dtype_of(value)))).result
        padding = Padding(none, none, zero)
    else:
        value, padding = pad.source, Padding.of(pad).permuted(order)
    if not is_in_order:
        loops = dims(len(order))
        source = Access(value, tuple(loops[axis] for axis in inverse(order)))
        value = Nest.copy(source, tuple(shape_of(value)[axis] for axis in order)).emit(builder)
    return replace(padding, high=(*padding.high[:-1], padding.high[-1] + extra)).emit(
        builder, value
    )


def _split(nest: Nest, count: int, builder: Builder) -> Nest:
    """Emit the sums over `count` parts of the depth, and return the nest that adds those up.

    Integer sums wrap, so their order is free, and the epilogue fuses with the second nest.
    """
    lhs, rhs = nest.inputs
    weights, depth = constant_value(rhs.value), nest.reduction[-1]
    if weights is None or count < 1 or depth % count:
        raise PassFailedException(f"{SPLITS} needs constant weights, whose depth it divides")
    part, *others, inner = dims(1 + len(nest.shape) + len(nest.reduction))
    parts = np.moveaxis(weights.reshape(*weights.shape[:-1], count, -1), -2, 0)
    partial_sums = replace(
        nest,
        shape=(count, *nest.shape),
        inputs=(
            lhs.substituted((*others, part * (depth // count) + inner)),
            Access(
                builder.insert(constant_op(parts)).result,
                (part, *substitute(rhs.indices, (*others, inner))),
            ),
        ),
        reduction=(*nest.reduction[:-1], depth // count),
        attributes={name: value for name, value in nest.attributes.items() if name != SPLITS},
    ).emit(builder)

    *loops, part = dims(len(nest.shape) + 1)
    addend, total = (Expr((), np.dtype(np.int32)) for _ in range(2))
    node = {name: value for name, value in nest.attributes.items() if name == NODE}
    return Nest(
        nest.shape,
        (Access(partial_sums, (part, *loops)),),
        to_body([addend, total], total + addend),
        (count,),
        nest.initial,
        {**node, IMPLEMENTATION: StringAttr(LOOPS)},
    )
