"""What a steered `main` does between its kernels: it sets sizes, and checks them.

artifact/steering.py says what the vector of sizes holds, and how a failed check is reported.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import cast

from xdsl.builder import Builder
from xdsl.dialects import arith, memref, tensor
from xdsl.dialects.builtin import i64
from xdsl.ir import Operation, SSAValue

from qnnc.artifact.sizes import MAX_SIZE, Size, always_holds, symbol, symbols_of
from qnnc.artifact.steering import (
    CAPACITY,
    FIRST_CHECK,
    NEEDS_ROOM,
    NOT_IN_PLACE,
    STOP,
    STOPPED,
    Message,
)
from qnnc.dialects.complaints import broken_condition, valid_size
from qnnc.dialects.tensors import dtype_of, element_type
from qnnc.lowering.ir.checks import check_op
from qnnc.lowering.ir.size_values import (
    INDEX,
    DecidedSizes,
    computed_here,
    numbered,
    position_of,
    vector_of,
    with_own_names,
)

Number = int | SSAValue
"""A size, an index, or a scalar tensor."""


@dataclass(frozen=True)
class Plan:
    builder: Builder
    slots: Sequence[str]
    """By their own names."""
    decided: DecidedSizes
    in_shapes: set[str]
    """The symbols that take room, by their numbers."""
    checks: dict[Message, int] = field(default_factory=dict)
    checked: dict[frozenset[str], tuple[int, ...]] = field(default_factory=dict)
    """The conditions that hold where the builder is, by their symbols."""
    bound: set[str] = field(default_factory=set)
    """The pitches, and the sizes of a branch's results, that are set there."""

    def inside(self, builder: Builder) -> "Plan":
        return replace(self, builder=builder, checked=dict(self.checked), bound={*self.bound})

    def slot(self, name: str) -> Size:
        return numbered(self.slots.index(name))

    def room(self, size: Size) -> Size:
        return cast(Size, self.decided.in_rooms(size))

    def index(self, number: Number) -> SSAValue:
        if not isinstance(number, SSAValue):
            return computed_here(self.builder, number)
        if number.type == INDEX:
            return number
        element = self.builder.insert(tensor.ExtractOp(number, [], element_type(dtype_of(number))))
        return self.builder.insert(arith.IndexCastOp(element, INDEX)).result

    def compare(self, lhs: Number, predicate: str, rhs: Number) -> SSAValue:
        return self.builder.insert(arith.CmpiOp(self.index(lhs), self.index(rhs), predicate)).result

    def store(self, numbers: Mapping[Size, Number]) -> None:
        """All are computed before any is stored."""
        insert, vector = self.builder.insert, vector_of(self.builder.insertion_point.block)
        values = [insert(arith.IndexCastOp(self.index(each), i64)) for each in numbers.values()]
        for size, value in zip(numbers, values, strict=True):
            assert size.name is not None
            insert(memref.StoreOp.get(value, vector, [self.index(position_of(size.name))]))

    def decide(self, op: Operation, numbers: Mapping[str, Number]) -> None:
        self.store({symbol(name): number for name, number in numbers.items()})
        for name, number in numbers.items():
            size, (lowest, message) = symbol(name), valid_size(op, self.slots[position_of(name)])
            if isinstance(number, SSAValue) or not always_holds(number - lowest):
                self.check(self.compare(lowest, "sle", size), message)
            if isinstance(number, SSAValue) or not always_holds(MAX_SIZE - number):
                self.check(self.compare(size, "sle", MAX_SIZE), message)
        for size in (symbol(name) for name in numbers if name in self.in_shapes):
            self._assert(self.compare(size, "sle", self.room(size)), NEEDS_ROOM, "room")

    def bind(self, op: Operation, sizes: Mapping[str, int]) -> None:
        """Decides those that are not yet."""
        self.decide(op, {name: size for name, size in sizes.items() if name not in self.bound})
        self.bound.update(sizes)

    def require(self, op: Operation, condition: int) -> None:
        known = self.checked.get(names := frozenset(symbols_of(condition)), ())
        if not any(always_holds(condition - each) for each in (0, *known)):
            self.checked[names] = *known, condition
            message = broken_condition(op, with_own_names(condition, self.slots))
            self.check(self.compare(0, "sle", condition), message)

    def set_pitch(self, pitch: Size, length: int) -> None:
        if str(pitch) not in self.bound:
            self.bound.add(str(pitch))
            capacity = self.slot(CAPACITY)
            larger = self.builder.insert(arith.MaxUIOp(self.index(length), self.index(capacity)))
            self.store({pitch: larger.result})
            self.check(self.compare(capacity * pitch, "eq", capacity * capacity), NOT_IN_PLACE)

    def refuse_in_place(self) -> None:
        self.check(self.compare(self.slot(CAPACITY), "eq", 0), NOT_IN_PLACE)

    def check(self, holds: SSAValue, message: Message) -> None:
        fault = self.checks.setdefault(message, FIRST_CHECK + len(self.checks))
        self._assert(holds, fault, "".join(message))

    def end_if_stopped(self) -> None:
        self._assert(self.compare(self.slot(STOP), "eq", 0), STOPPED, "stopped")

    def _assert(self, holds: SSAValue, fault: int, text: str) -> None:
        self.builder.insert(check_op(holds, fault, text))
