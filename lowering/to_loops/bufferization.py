"""From tensors to memory.

`main` becomes `(arena, weights, inputs..., outputs...)`, all of them bytes, and hands each kernel
flat views into those. A kernel takes its destination last, and gives each flat buffer its shape
with `memref.reinterpret_cast`. The vector of sizes, if there is one, stays first in both.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cache, partial
from math import prod
from typing import Any

import numpy as np
from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects import arith, func, memref, tensor
from xdsl.dialects.builtin import (
    FunctionType,
    MemRefType,
    ModuleOp,
    StridedLayoutAttr,
    StringAttr,
    UnitAttr,
    i8,
)
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.utils.exceptions import PassFailedException

from qnnc.dialects.base import with_extent
from qnnc.dialects.program import WEIGHTS, Program, describe, inherit_node
from qnnc.dialects.sizes import is_fixed
from qnnc.dialects.tensors import (
    Array,
    Shape,
    bytes_of,
    constant_value,
    dense_attribute,
    dtype_of,
    element_type,
    shape_of,
    with_gaps,
)
from qnnc.lowering.affine import dims
from qnnc.lowering.assembly import Assembly
from qnnc.lowering.linalg.chaining import members
from qnnc.lowering.nest import Access, Nest
from qnnc.lowering.padding import Padding
from qnnc.lowering.reshaping import View, storage
from qnnc.lowering.stages import require_stage
from qnnc.lowering.symbolic import INDEX, index_value, join_sizes, split_sizes
from qnnc.lowering.to_loops.arena import ALIGNMENT, Lifetime, align, plan_arena


@dataclass(frozen=True)
class BufferizeToArena(ModulePass):
    """Gather the constants into one block of weights, and plan one arena for all the rest."""

    name = "bufferize-to-arena"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        require_stage(program, "linalg", self)
        if not program.is_on_tensors:
            return
        main = program.main
        _bufferize_main(program, main)
        for kernel in program.kernels:
            if kernel.is_declaration:  # a routine
                tensors = (*kernel.function_type.inputs, *kernel.function_type.outputs)
                kernel.function_type = FunctionType.from_lists(list(map(_flat, tensors)), ())
            elif members(kernel):
                Rewriter.replace_op(kernel, _bufferize_chain(kernel))
            else:
                Rewriter.replace_op(kernel, _bufferize_kernel(kernel))


def _flat(value: SSAValue | Attribute) -> MemRefType[Any]:
    return MemRefType(element_type(dtype_of(value)), with_gaps([prod(shape_of(value))]))


def _size_in_bytes(value: SSAValue) -> int:
    return prod(shape_of(value)) * dtype_of(value).itemsize


@dataclass
class _Weights:
    parts: list[bytes] = field(default_factory=list)
    size: int = 0
    offsets: dict[bytes, int] = field(default_factory=dict)

    def add(self, array: Array) -> int:
        if (data := bytes_of(array)) not in self.offsets:
            # A GPU's vector accesses must be aligned, and may be 16 bytes wide.
            alignment = next((each for each in (ALIGNMENT, 16) if len(data) >= each), 8)
            start = self.offsets[data] = align(self.size, alignment)
            self.parts += [bytes(start - self.size), data]
            self.size = start + len(data)
        return self.offsets[data]

    def to_global(self) -> memref.GlobalOp:
        contents = np.frombuffer(b"".join(self.parts) or bytes(1), np.int8)
        return memref.GlobalOp.get(
            StringAttr(WEIGHTS),
            MemRefType(i8, contents.shape),
            dense_attribute(contents),
            constant=UnitAttr(),
        )


def _bufferize_main(program: Program, main: func.FuncOp) -> None:
    *ops, terminator = main.body.block.ops
    for op in ops:
        is_size = op.result_types == (INDEX,) or isinstance(op, tensor.ExtractOp)
        if not is_size and not isinstance(op, func.CallOp | arith.ConstantOp | View):
            raise PassFailedException(f"{describe(op)} is in no kernel; run outline-kernels first")
    calls = [op for op in ops if isinstance(op, func.CallOp)]
    vector = main.args[:1] if program.symbols else ()
    external = [*main.args[len(vector) :], *map(storage, terminator.operands)]

    weights, weight_offsets = _Weights(), dict[SSAValue, int]()
    lifetimes: dict[SSAValue, Lifetime] = {}
    for step, call in enumerate(calls):
        for value in map(storage, (*call.operands, *call.results)):
            if (array := constant_value(value)) is not None:
                if value not in weight_offsets:
                    weight_offsets[value] = weights.add(array)
            elif value not in external and value not in vector:
                lifetimes.setdefault(value, Lifetime(_size_in_bytes(value), step, step)).last = step
    arena_offsets, program.arena_bytes = plan_arena(lifetimes)
    weights_global = weights.to_global()

    sizes = [program.arena_bytes, *shape_of(weights_global.type), *map(_size_in_bytes, external)]
    body = Block(arg_types=[MemRefType(i8, with_gaps([size])) for size in sizes])
    arena, weight_bytes, *external_bytes = body.args
    arena.name_hint, weight_bytes.name_hint = "arena", "weights"
    homes = {value: (buffer, 0) for value, buffer in zip(external, external_bytes, strict=True)}
    homes |= {value: (arena, offset) for value, offset in arena_offsets.items()}
    homes |= {value: (weight_bytes, offset) for value, offset in weight_offsets.items()}

    for value in vector:
        body.insert_arg(_flat(value), 0).name_hint = "sizes"
    builder = Builder(InsertPoint.at_end(body))
    index = cache(partial(index_value, builder))

    def view(value: SSAValue) -> SSAValue:
        if value in vector:
            return body.args[0]
        buffer, offset = homes[storage(value)]
        symbolic = [index(count) for count in [prod(shape_of(value))] if not is_fixed(count)]
        return builder.insert(memref.ViewOp(buffer, index(offset), symbolic, _flat(value))).result

    for call in calls:
        views = [view(value) for value in (*call.operands, *call.results)]
        inherit_node(builder.insert(func.CallOp(call.callee, views, ())), call)
    builder.insert(func.ReturnOp())
    new_main = func.FuncOp("main", (body.arg_types, ()), Region(body))
    Rewriter.replace_op(main, [weights_global, new_main])


def _bufferize_chain(chain: func.FuncOp) -> func.FuncOp:
    returned = chain.get_return_op()
    assert returned is not None
    external = [*chain.args, *returned.operands]
    body = Block(arg_types=map(_flat, external))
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
    shape, symbolic = split_sizes(builder, shape_of(value))
    element = element_type(dtype_of(value))
    return builder.insert(memref.AllocOp.get(element, None, shape, symbolic)).memref


def _bufferize_kernel(kernel: func.FuncOp) -> func.FuncOp:
    old = kernel.body.block
    assert old.last_op is not None
    result = old.last_op.operands[0]
    body = Block(arg_types=[_flat(value) for value in (*old.args, result)])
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
        if isinstance(op, tensor.ExtractOp):  # a lookup in a vector
            table = inputs[old.args.index(op.tensor)]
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
        elif isinstance(op, GenericOp):
            nest = Nest.of(op)
            accesses = tuple(
                map(Access, map(buffer, op.inputs), (each.indices for each in nest.inputs))
            )
            replace(nest, inputs=accesses).emit(builder, buffer(op.results[0]))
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
    type = MemRefType(element_type(dtype_of(flat)), with_gaps(shape))
    if shape != whole or not is_fixed(*strides):
        first, *rest = (size if is_fixed(size) else None for size in (offset, *strides))
        type = MemRefType(type.element_type, type.shape, StridedLayoutAttr(rest, first))
    mixed = (
        [size if is_fixed(size) else index_value(builder, size) for size in sizes]
        for sizes in ([offset], shape, strides)
    )
    cast = memref.ReinterpretCastOp.from_dynamic(flat, next(mixed), next(mixed), next(mixed), type)
    return builder.insert(cast).result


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
