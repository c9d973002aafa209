"""From tensors to memory.

`main` becomes `(arena, weights, inputs..., outputs...)`, all of them bytes, and hands each kernel
flat views into those. A kernel takes its destination last, and gives each flat buffer its shape
with `memref.reinterpret_cast`. The vector of sizes, if there is one, stays first in both.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from math import prod

from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects import bufferization, func, memref, tensor
from xdsl.dialects.builtin import (
    MemRefType,
    ModuleOp,
)
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Block, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.utils.exceptions import PassFailedException

from qnnc.dialects.base import with_extent
from qnnc.dialects.program import Program
from qnnc.dialects.shortcuts import replace_op
from qnnc.dialects.tensors import (
    Shape,
    dtype_of,
    element_type,
    shape_of,
)
from qnnc.lowering.ir.affine import dims
from qnnc.lowering.ir.assembly import Assembly
from qnnc.lowering.ir.generics import Access, blank
from qnnc.lowering.ir.nest import Nest, is_nest
from qnnc.lowering.ir.padding import Padding
from qnnc.lowering.ir.size_values import index_value, join_sizes, strided_view
from qnnc.lowering.linalg.chaining import members
from qnnc.lowering.routines import is_routine
from qnnc.lowering.stages import require_stage
from qnnc.lowering.to_loops.main_on_buffers import bufferize_main, flat_like


@dataclass(frozen=True)
class BufferizeToArena(ModulePass):
    """Gather the constants into one block of weights, and plan one arena for all the rest."""

    name = "bufferize-to-arena"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        require_stage(program, "linalg", self)
        if not program.is_on_tensors:
            return
        bufferize_main(program)
        for kernel in program.kernels:
            if kernel.is_declaration:
                raise PassFailedException(f"@{kernel.sym_name.data} has no body")
            if is_routine(kernel):
                _bufferize_routine(kernel)
            elif members(kernel):
                replace_op(kernel, _bufferize_chain(kernel))
            else:
                replace_op(kernel, _bufferize_kernel(kernel))


def _bufferize_routine(routine: func.FuncOp) -> None:
    """It has buffers inside already, and needs only to take them as they are."""
    body, returned = routine.body.block, routine.get_return_op()
    assert returned is not None
    for result in returned.operands:
        conversion = result.owner
        if not isinstance(conversion, bufferization.ToTensorOp) or not isinstance(
            conversion.memref.owner, memref.AllocOp
        ):
            raise PassFailedException("a routine must return buffers that it allocates")
        conversion.memref.replace_all_uses_with(body.insert_arg(flat_like(result), len(body.args)))
    for argument in body.args:
        if not isinstance(argument.type, MemRefType):
            Rewriter.replace_value_with_new_type(argument, flat_like(argument))
    Rewriter.replace_op(returned, func.ReturnOp())
    for op in list(body.ops):
        if isinstance(op, bufferization.ToBufferOp):
            Rewriter.replace_op(op, [], [op.tensor])
        elif isinstance(op, tensor.ExtractOp):  # from the vector of sizes
            Rewriter.replace_op(op, load := memref.LoadOp.get(op.tensor, op.indices))
            load.attributes.update(op.attributes)
        elif (
            isinstance(op, bufferization.ToTensorOp | memref.AllocOp)
            and not op.results[0].first_use
        ):
            Rewriter.erase_op(op)
    routine.update_function_type()


def _bufferize_chain(chain: func.FuncOp) -> func.FuncOp:
    returned = chain.get_return_op()
    assert returned is not None
    external = [*chain.args, *returned.operands]
    body = Block(arg_types=map(flat_like, external))
    builder = Builder(InsertPoint.at_end(body))
    buffers: dict[SSAValue, SSAValue] = dict(zip(external, body.args, strict=True))
    for call in members(chain):
        for value in call.results:
            if value not in buffers:
                whole = _allocate(builder, value)
                buffers[value] = _window(builder, whole, (prod(shape_of(value)),))
        operands = [buffers[each] for each in (*call.operands, *call.results)]
        builder.insert(func.CallOp(call.callee, operands, ()))
    builder.insert(func.ReturnOp())
    return func.FuncOp(chain.sym_name.data, (body.arg_types, ()), Region(body), "private")


def _allocate(builder: Builder, value: SSAValue) -> SSAValue:
    return blank(builder, shape_of(value), element_type(dtype_of(value)), as_buffer=True)


def _bufferize_kernel(kernel: func.FuncOp) -> func.FuncOp:
    old = kernel.body.block
    assert old.last_op is not None
    result = old.last_op.operands[0]
    body = Block(arg_types=[flat_like(value) for value in (*old.args, result)])
    builder = Builder(InsertPoint.at_end(body))
    *inputs, destination = body.args
    buffers: dict[SSAValue, SSAValue] = {
        value: _window(builder, flat, shape_of(value))
        for value, flat in zip(old.args, inputs, strict=True)
    }

    padding = Padding.of(result.owner) if isinstance(result.owner, tensor.PadOp) else None
    computed = result.owner.source if isinstance(result.owner, tensor.PadOp) else result
    buffers[computed] = _window(
        builder, destination, shape_of(result), padding and padding.low, shape_of(computed)
    )

    def buffer(value: SSAValue) -> SSAValue:
        # What is left is a reduction's result or a window's shape. Neither will reach memory.
        if value not in buffers:
            buffers[value] = _allocate(builder, value)
        return buffers[value]

    for op in [each for top in old.ops if isinstance(top, GenericOp) for each in top.walk()]:
        if isinstance(op, tensor.ExtractOp | memref.LoadOp):  # a lookup in a vector
            table = inputs[old.args.index(op.operands[0])]
            Rewriter.replace_op(op, memref.LoadOp.get(table, op.indices))
    if isinstance(result.owner, tensor.InsertSliceOp):
        for piece, start, steps in Assembly.of(result.owner).pieces:
            shape = shape_of(piece)
            place = _window(builder, destination, shape_of(result), start, shape, steps)
            Nest.copy(Access(buffers[piece], dims(len(shape))), shape).emit(builder, place)
    for op in old.ops:
        if isinstance(op, tensor.ExtractSliceOp):
            start = join_sizes(op.static_offsets.get_values(), op.offsets)
            flat, whole = inputs[old.args.index(op.source)], shape_of(op.source)
            steps = op.static_strides.get_values()
            buffers[op.result] = _window(builder, flat, whole, start, shape_of(op.result), steps)
        elif isinstance(op, GenericOp) and is_nest(op):
            nest = Nest.of(op)
            accesses = tuple(
                map(Access, map(buffer, op.inputs), (each.indices for each in nest.inputs))
            )
            replace(nest.taken(), inputs=accesses).emit(builder, buffer(op.results[0]))
    if padding is not None:
        for start, shape, steps in _borders(shape_of(result), padding):
            border = _window(builder, destination, shape_of(result), start, shape, steps)
            Nest.copy(Access(buffers[padding.value], ()), shape).emit(builder, border)
    builder.insert(func.ReturnOp())
    return func.FuncOp(kernel.sym_name.data, (body.arg_types, ()), Region(body), "private")


def _window(
    builder: Builder,
    flat: SSAValue,
    whole: Shape,
    start: Sequence[int] | None = None,
    shape: Shape | None = None,
    steps: Shape | None = None,
) -> SSAValue:
    """A box within the row-major tensor of shape `whole` that `flat` holds; by default, all."""
    shape = whole if shape is None else shape
    strides = [prod(whole[axis + 1 :]) for axis in range(len(whole))]
    offset = sum(index * stride for index, stride in zip(start or (), strides, strict=False))
    if steps is not None:
        strides = [stride * step for stride, step in zip(strides, steps, strict=True)]
    view = strided_view(flat, offset, shape, strides, partial(index_value, builder))
    return builder.insert(view).results[0]


def _borders(whole: Shape, padding: Padding) -> Iterator[tuple[Shape, Shape, Shape]]:
    """The start, shape and steps of boxes that cover the padding and do not overlap."""
    inner = [
        size - low - high for size, low, high in zip(whole, padding.low, padding.high, strict=True)
    ]
    for axis, (low, high) in enumerate(zip(padding.low, padding.high, strict=True)):
        sides = [(0, low, 1), (whole[axis] - high, high, 1)]
        if low == high == 1:  # each box is a layer of its own to compile, so two sides share one
            sides = [(0, 2, whole[axis] - 1)]
        for first, size, step in sides:
            if size:
                yield (
                    (*padding.low[:axis], first, *[0] * (len(whole) - axis - 1)),
                    (*inner[:axis], size, *whole[axis + 1 :]),
                    with_extent((1,) * len(whole), axis, step),
                )
