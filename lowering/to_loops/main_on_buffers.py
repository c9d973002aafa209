"""Writing `main` again, each tensor as a view of the arena, the weights or a caller's buffer."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from math import prod
from typing import Any, cast

from xdsl.builder import Builder
from xdsl.dialects import arith, cf, func, memref, scf, tensor
from xdsl.dialects.builtin import MemRefType, i8
from xdsl.ir import Block, Operation, Region, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import is_fixed
from qnnc.artifact.steering import PITCH
from qnnc.dialects.program import Program, describe, inherit_node
from qnnc.dialects.shortcuts import copy, create, replace_op
from qnnc.dialects.tensors import (
    DType,
    constant_value,
    dtype_of,
    element_count,
    element_type,
    shape_of,
    with_gaps,
)
from qnnc.lowering.ir.reshaping import View
from qnnc.lowering.ir.size_values import (
    INDEX,
    DecidedSizes,
    computed_here,
    index_value,
    size_of,
    with_own_names,
)
from qnnc.lowering.to_loops.arena import plan_arena
from qnnc.lowering.to_loops.homes import Homes, size_in_bytes
from qnnc.lowering.to_loops.weights import Weights

_Steering = memref.StoreOp | cf.AssertOp | scf.IfOp | scf.ConditionOp
_Scalar = tensor.ExtractOp | memref.LoadOp | arith.CmpiOp | arith.AndIOp | arith.IndexCastOp
_Free = arith.ConstantOp | arith.SelectOp | View | tensor.CastOp | tensor.EmptyOp
_Step = func.CallOp | func.ReturnOp | scf.WhileOp | scf.YieldOp | _Steering | _Scalar | _Free


def flat_like(value: SSAValue) -> MemRefType[Any]:
    return _flat_type(prod(shape_of(value)), dtype_of(value))


@lru_cache(maxsize=1024)
def _flat_type(count: int, dtype: DType) -> MemRefType[Any]:
    return MemRefType(element_type(dtype), with_gaps([count]))


def bufferize_main(program: Program) -> None:
    main, steps, decided = program.main, program.steps, DecidedSizes.of(program)
    if strays := [op for op in steps if not isinstance(op, _Step) and op.result_types != (INDEX,)]:
        raise PassFailedException(
            f"{describe(strays[0])} is in no kernel; run outline-kernels first"
        )
    homes, vector = Homes(program), main.args[:1] if program.slots else ()
    external = [*main.args[len(vector) :], *map(homes.__getitem__, steps[-1].operands)]

    weights, weight_offsets, lifetimes = Weights(), dict[SSAValue, int](), {}
    for value, lifetime in homes.lifetimes.items():
        if (array := constant_value(value)) is not None:
            weight_offsets[value] = weights.add(array)
        elif value not in external and value not in vector:
            lifetimes[value] = replace(lifetime, size=decided.in_rooms(lifetime.size))
    arena_offsets, program.arena_bytes = plan_arena(lifetimes)
    if (
        program.steering
        and program.steering.tied
        and PITCH in str(with_own_names(program.arena_bytes, program.slots))
    ):
        raise PassFailedException("a cache with spare rows must be an input or an output")
    weights_global = weights.to_global()

    sizes = [program.arena_bytes, *shape_of(weights_global.type), *map(size_in_bytes, external)]
    body = Block(arg_types=[MemRefType(i8, with_gaps([size])) for size in sizes])
    arena, weight_bytes, *external_bytes = body.args
    arena.name_hint, weight_bytes.name_hint = "arena", "weights"
    places = {value: (buffer, 0) for value, buffer in zip(external, external_bytes, strict=True)}
    places |= {value: (arena, offset) for value, offset in arena_offsets.items()}
    places |= {value: (weight_bytes, offset) for value, offset in weight_offsets.items()}

    writer = _Writer(homes, places, decided, _what_steers(steps), Builder(InsertPoint.at_end(body)))
    for value in vector:
        writer.values[value] = body.insert_arg(flat_like(value), 0)
        body.args[0].name_hint = "sizes"
    writer.write(main.body.block, body)
    replace_op(main, weights_global, func.FuncOp("main", (body.arg_types, ()), Region(body)))


def _what_steers(steps: Sequence[Operation]) -> set[Operation]:
    """The scalar ops that decisions and checks need. The others only gave tensors their sizes."""
    needed = set[Any]()
    for op in reversed(steps):
        if isinstance(op, _Steering) or (op in needed and type(op) is not tensor.ExtractOp):
            needed.update(each.owner for each in op.operands[: 1 if op.regions else None])
    return needed


@dataclass
class _Writer:
    homes: Homes
    places: Mapping[SSAValue, tuple[SSAValue, int]]
    """The buffer and the offset of each home."""
    decided: DecidedSizes
    steering: set[Operation]
    entry: Builder
    """What holds for a whole run is computed in the entry block, ahead of any loop."""
    values: dict[SSAValue, SSAValue] = field(default_factory=dict)
    _indices: dict[int, SSAValue] = field(default_factory=dict)
    _lasting_views: dict[tuple[SSAValue, int, int, DType], SSAValue] = field(default_factory=dict)

    def write(self, old: Block, new: Block) -> None:
        builder = Builder(InsertPoint.at_end(new))
        for op in old.ops:
            match op:
                case func.CallOp():
                    builder.insert(self._call(op, builder))
                case scf.IfOp() | scf.WhileOp():
                    self._write_regions(op, builder)
                case scf.ConditionOp():
                    builder.insert(scf.ConditionOp(self.values[op.condition]))
                case scf.YieldOp() | func.ReturnOp():
                    builder.insert(type(op)())
                case tensor.ExtractOp() if op in self.steering:
                    load = memref.LoadOp.get(self._view(op.tensor, builder), [self._index(0)])
                    self.values[op.result] = builder.insert(load).res
                case _ if op in self.steering or isinstance(op, _Steering):
                    builder.insert(copy(op, self.values))

    def _write_regions(self, op: scf.IfOp | scf.WhileOp, builder: Builder) -> None:
        blocks, outer = [Block() for _ in op.regions], self.entry
        operands = [self.values[op.cond]] if isinstance(op, scf.IfOp) else []
        new = builder.insert(create(type(op), operands, regions=blocks))
        if new.parent is outer.insertion_point.block:
            self.entry = Builder(InsertPoint.before(new))
        for region, block in zip(op.regions, blocks, strict=True):
            self.write(region.block, block)
        self.entry = outer

    def _call(self, call: func.CallOp, builder: Builder) -> list[Operation]:
        views = [self._view(each, builder) for each in (*call.operands, *call.results)]
        launch = create(func.CallOp, views, (), call.properties)
        inherit_node(launch, call)
        if (choice := self.homes.choices.get(call.results[0])) is None:
            return [launch]
        test = cast(arith.CmpiOp, choice.cond.owner)
        lhs, rhs = (self._size(size_of(each), builder) for each in test.operands)
        condition = arith.CmpiOp(lhs, rhs, test.predicate.value.data)
        taken, idle = [Block([launch, scf.YieldOp()])], [Block([scf.YieldOp()])]
        regions = (taken, None) if call.results[0] is choice.lhs else (idle, taken)
        return [condition, scf.IfOp(condition, (), *regions)]

    def _size(self, size: int, builder: Builder) -> SSAValue:
        return computed_here(builder, size) if size in self.decided else self._index(size)

    def _view(self, value: SSAValue, builder: Builder) -> SSAValue:
        if value in self.values:  # the vector of sizes
            return self.values[value]
        count = element_count(shape_of(value))
        key = *self.places[self.homes[value]], count, dtype_of(value)
        if count in self.decided:
            return self._new_view(builder, *key)
        if key not in self._lasting_views:
            self._lasting_views[key] = self._new_view(self.entry, *key)
        return self._lasting_views[key]

    def _index(self, size: int) -> SSAValue:
        if size not in self._indices:
            start = InsertPoint.at_start(self.entry.insertion_point.block)
            self._indices[size] = index_value(
                self.entry if is_fixed(size) else Builder(start), size
            )
        return self._indices[size]

    def _new_view(
        self, builder: Builder, buffer: SSAValue, offset: int, count: int, dtype: DType
    ) -> SSAValue:
        sizes = [] if is_fixed(count) else [self._size(count, builder)]
        operands, type = (buffer, self._index(offset), *sizes), _flat_type(count, dtype)
        return builder.insert(create(memref.ViewOp, operands, [type])).result
