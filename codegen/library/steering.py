"""The IR by which a library runs its plan. steered_runs.ll says what this must add to it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod

from qnnc.artifact.limits import MAX_ARENA_BYTES
from qnnc.artifact.sizes import parse_size, symbol
from qnnc.artifact.steering import SPARE_BYTES, STRAY, TOO_LARGE, Message, Steering, room_for
from qnnc.artifact.upper_bounds import growing_bound
from qnnc.codegen.library.checked_code import CheckedCode, Value
from qnnc.codegen.library.constants import array_constant, bytes_constant, encoded
from qnnc.codegen.library.description import extent_starts, most_bytes
from qnnc.codegen.library.interface import Interface
from qnnc.codegen.machine_code import read_ir
from qnnc.codegen.targets import Target

_INDEX_OUT_OF_RANGE, _CHECK_FAILED, _TOO_LARGE = 6, 7, 8  # statuses of header.h
_ALIGNMENT = 128
_LONGEST_NUMBER = len(str(-(2**63)))


def plan_ir(interface: Interface, target: Target) -> list[str]:
    if (steering := interface.steering) is None:
        return [read_ir("qnnc.codegen.library", "straight_runs.ll", target)]
    slots, messages = steering.slots(interface.symbols), _Messages()
    checks = [
        messages.add(each, _INDEX_OUT_OF_RANGE if str(symbol(STRAY)) in each else _CHECK_FAILED)
        for each in steering.checks
    ]
    blames = [(f"{TOO_LARGE}, since {name} is ", str(symbol(name))) for name in interface.decided]
    limits = [messages.add(each, _TOO_LARGE) for each in [(TOO_LARGE,), *blames]]
    return [
        f"%Given = type {{ [{len(interface.symbols)} x i64] }}",
        f"%Decided = type {{ [{len(steering.sizes)} x i64] }}",
        f"%Values = type {{ [{len(messages.formulas)} x i64] }}",
        f"%Text = type {{ [{messages.longest + 1} x i8] }}",
        read_ir("qnnc.codegen.library", "steered_runs.ll", target),
        f"@steering.count = private constant i32 {len(steering.sizes)}",
        f"@steering.spare = private constant i64 {SPARE_BYTES}",
        _lay_out(interface, target),
        _widen(interface, steering),
        _shapes(interface, slots),
        messages.evaluation(slots),
        *messages.constants,
        array_constant("@steering.checks", "%Message", checks),
        array_constant("@steering.limits", "%Message", limits),
    ]


def _lay_out(interface: Interface, target: Target) -> str:
    code = CheckedCode()
    rooms = code.load_each("%rooms", interface.decided)
    values = code.load_each("%sizes", interface.symbols) | rooms
    values |= {room_for(name): room for name, room in rooms.items()}
    for condition in interface.conditions:
        code.within(code.evaluate(condition, values), 0)

    end = code.within(code.evaluate(interface.arena_bytes, values), 0, MAX_ARENA_BYTES)
    for index, tensor in enumerate(interface.outputs):
        if tensor.is_held:
            start = (end // _ALIGNMENT + 1) * _ALIGNMENT  # so even an empty one has an address
            place = code.emit(f"getelementptr i8, ptr %arena, i64 {start.name}")
            code.lines.append(f"store ptr {place}, ptr {code.element('%results', index, 'ptr')}")
            end = (
                start
                + code.evaluate(growing_bound(prod(tensor.shape)), values) * tensor.dtype.itemsize
            )
    code.within(end, 0, most_bytes(target))
    total = code.emit(f"select i1 {code.is_valid}, i64 {end.name}, i64 -1")
    signature = "i64 @steering.lay_out(ptr %sizes, ptr %rooms, ptr %arena, ptr %results)"
    return code.function(signature, f"i64 {total}")


def _widen(interface: Interface, steering: Steering) -> str:
    code = CheckedCode()
    values = code.load_each("%sizes", interface.symbols)
    for index, (name, at_most) in enumerate(steering.sizes):
        room, most = code.load("%rooms", index), growing_bound(parse_size(at_most or "0"))
        both = f"i64 {room.name}, i64 {code.evaluate(most, values).name}"
        values[name] = Value(code, code.emit(f"call i64 @llvm.smax.i64({both})"))
        code.store(values[name], "%widest", index)
    signature = "i1 @steering.widen(ptr %sizes, ptr %rooms, ptr %widest)"
    return code.function(signature, f"i1 {code.is_valid}")


def _shapes(interface: Interface, slots: Sequence[str]) -> str:
    code, starts = CheckedCode(), extent_starts(interface)[len(interface.inputs) :]
    values = code.load_each("%vector", slots)
    for tensor, start in zip(interface.outputs, starts, strict=False):
        for index, size in enumerate(tensor.shape if tensor.is_held else (), start):
            code.store(code.evaluate(size, values), "%extents", index)
    return code.function("void @steering.shapes(ptr %vector, ptr %extents)")


@dataclass
class _Messages:
    constants: list[str] = field(default_factory=list)
    formulas: dict[str, int] = field(default_factory=dict)
    """The number of each, in order."""
    longest: int = 0

    def add(self, message: Message, status: int) -> str:
        """Returns its `%Message`."""
        texts = [*map(encoded, message[::2]), b""][: len(message) // 2 + 1]
        numbers = [self.formulas.setdefault(each, len(self.formulas)) for each in message[1::2]]
        self.longest = max(self.longest, sum(map(len, texts)) + _LONGEST_NUMBER * len(numbers))
        name, parts = f"@message.{len(self.constants)}", list[str]()
        for text, number in zip(texts, [*numbers, -1], strict=True):
            self.constants.append(bytes_constant(own := f"{name}.{len(parts)}", text, "private"))
            parts.append(f"{{ ptr {own}, i32 {len(text)}, i32 {number} }}")
        self.constants.append(array_constant(name, "%Part", parts))
        return f"{{ ptr {name}, i32 {status} }}"

    def evaluation(self, slots: Sequence[str]) -> str:
        code = CheckedCode()
        values = code.load_each("%vector", slots)
        for formula, number in self.formulas.items():
            code.store(code.evaluate(parse_size(formula), values), "%values", number)
        return code.function("void @steering.values(ptr %vector, ptr %values)")
