"""The part of a library's IR that describes one model. api.ll says what it must define."""

import re
from dataclasses import dataclass

from qnnc.artifact.index_ranges import complaint
from qnnc.artifact.sizes import MAX_SIZE, evaluate, is_fixed
from qnnc.codegen.architectures import find_architecture
from qnnc.codegen.library.constants import string_constant
from qnnc.codegen.library.interface import Interface, Tensor
from qnnc.codegen.targets import Target


def describe(interface: Interface, target: Target) -> str:
    tensors = (*interface.inputs, *interface.outputs)
    is_padded = any(tensor.padded_axis is not None for tensor in interface.outputs)
    counts = {
        "input_count": len(interface.inputs),
        "output_count": len(interface.outputs),
        "size_count": len(interface.symbols),
        "true_size_count": sum(len(tensor.shape) for tensor in interface.outputs),
        "check_count": len(interface.index_ranges),
        "stray_slot": len(interface.outputs) + is_padded,
        "extent_count": 1 + sum(len(tensor.shape) + 1 for tensor in tensors),
    }
    lines = [f"@model.{name} = private constant i32 {count}" for name, count in counts.items()]
    lines += [string_constant(f"@size.{i}", name) for i, name in enumerate(interface.symbols)]
    names = [f"@size.{index}" for index in range(len(interface.symbols))]
    lines.append(array_constant("@model.size_names", "ptr", names))

    records, starts = [], [1]
    for index, tensor in enumerate(tensors):
        name, dtype, shape = (f"@tensor.{index}.{field}" for field in ("name", "dtype", "shape"))
        rank, element_bytes = len(tensor.shape), tensor.dtype.itemsize
        lines += [
            string_constant(name, tensor.name),
            string_constant(dtype, tensor.dtype.name),
            array_constant(shape, "i64", [size if is_fixed(size) else -1 for size in tensor.shape]),
        ]
        axis = -1 if tensor.padded_axis is None else tensor.padded_axis
        numbers = f"i32 {rank}, i32 {element_bytes}, i32 {axis}"
        records.append(f"{{ ptr {name}, ptr {dtype}, ptr {shape}, {numbers} }}")
        starts.append(starts[-1] + rank + 1)
    lines.append(array_constant("@model.tensors", "%Tensor", records))
    lines.append(array_constant("@model.extent_starts", "i32", starts[:-1]))
    lines.append(_trim(interface.outputs, starts[len(interface.inputs) :]))
    lines += _index_error(interface)
    return "\n".join([*lines, _resolve(interface, tensors, target)])


def array_constant(symbol: str, type: str, values: list[str] | list[int]) -> str:
    elements = ", ".join(f"{type} {value}" for value in values)
    return f"{symbol} = private constant [{len(values)} x {type}] [{elements}]"


def most_bytes(target: Target) -> int:
    return 2 ** (8 * find_architecture(target.architecture).pointer_bytes - 1) - 1


def _resolve(interface: Interface, tensors: tuple[Tensor, ...], target: Target) -> str:
    code = CheckedCode()
    values: dict[str, _Value] = {}
    for index, name in enumerate(interface.symbols):
        slot = code.emit(f"getelementptr i64, ptr %sizes, i64 {index}")
        value = _Value(code, code.emit(f"load i64, ptr {slot}"))
        values[name] = code.within(value, int(name not in interface.may_be_0), MAX_SIZE)
    for condition in interface.conditions:
        code.within(code.value(evaluate(condition, values)), 0, 2**63 - 1)

    largest = most_bytes(target)
    extents = [code.value(evaluate(interface.arena_bytes, values))]
    for tensor in tensors:
        total = code.value(tensor.dtype.itemsize)
        for size in tensor.shape:
            extents.append(code.value(evaluate(size, values)))
            total *= extents[-1]
        extents.append(total)
    for index, extent in enumerate(extents):
        slot = code.emit(f"getelementptr i64, ptr %extents, i64 {index}")
        code.lines.append(f"store i64 {code.within(extent, 0, largest).name}, ptr {slot}")

    head = "define internal i1 @model.resolve(ptr %sizes, ptr %extents) #0 {"
    return "\n".join([head, *code.lines, f"ret i1 {code.is_valid}", "}"])


def _trim(outputs: tuple[Tensor, ...], starts: list[int]) -> str:
    code, first_size = CheckedCode(), 0

    def element(type: str, array: str, index: int) -> str:
        return code.emit(f"getelementptr {type}, ptr {array}, i64 {index}")

    def load(type: str, array: str, index: int) -> str:
        return code.emit(f"load {type}, ptr {element(type, array, index)}")

    def product(start: int, end: int, factor: int) -> str:
        total = str(factor)
        for index in range(start, end):
            total = code.emit(f"mul i64 {total}, {load('i64', '%extents', index)}")
        return total

    for index, (tensor, start) in enumerate(zip(outputs, starts, strict=False)):
        if (axis := tensor.padded_axis) is not None:
            end, element_bytes = start + len(tensor.shape), tensor.dtype.itemsize
            buffer = load("ptr", "%outputs", index)
            blocks = product(start, start + axis, 1)
            padded = product(start + axis, end, element_bytes)
            size = load("i64", "%true_sizes", first_size + axis)
            code.lines.append(f"store i64 {size}, ptr {element('i64', '%extents', start + axis)}")
            kept = product(start + axis, end, element_bytes)
            arguments = f"ptr {buffer}, i64 {blocks}, i64 {padded}, i64 {kept}"
            code.lines.append(f"call void @close_up({arguments})")
        first_size += len(tensor.shape)

    head = "define internal void @model.trim(ptr %outputs, ptr %true_sizes, ptr %extents) #0 {"
    return "\n".join([head, *code.lines, "ret void", "}"])


def _index_error(interface: Interface) -> list[str]:
    code, type, found = CheckedCode(), f"i{8 * interface.index_dtype.itemsize}", "null"
    constants = []
    for index, (node, first, last) in reversed([*enumerate(interface.index_ranges)]):
        message, first = f"@index_error.{index}", re.sub("^- ", "-", first)
        constants.append(string_constant(message, complaint(node, "an index", first, last)))
        slot = code.emit(f"getelementptr {type}, ptr %strays, i64 {index}")
        is_stray = code.emit(f"icmp ne {type} {code.emit(f'load {type}, ptr {slot}')}, 0")
        found = code.emit(f"select i1 {is_stray}, ptr {message}, ptr {found}")

    head = "define internal ptr @model.index_error(ptr %strays) #0 {"
    return [*constants, head, *code.lines, f"ret ptr {found}", "}"]


class CheckedCode:
    """Straight-line 64-bit arithmetic, which notes any overflow and any value out of range."""

    def __init__(self) -> None:
        self.lines: list[str] = []
        self.is_valid = "true"

    def emit(self, instruction: str) -> str:
        name = f"%v{len(self.lines)}"
        self.lines.append(f"{name} = {instruction}")
        return name

    def refuse_if(self, fault: str) -> None:
        self.is_valid = self.emit(f"select i1 {fault}, i1 false, i1 {self.is_valid}")

    def value(self, value: "_Value | int") -> "_Value":
        if isinstance(value, _Value):
            return value
        if abs(value) >= 2**63:
            self.refuse_if("true")
            return _Value(self, "1")
        return _Value(self, str(value))

    def within(self, value: "_Value", low: int, high: int) -> "_Value":
        self.refuse_if(self.emit(f"icmp slt i64 {value.name}, {low}"))
        self.refuse_if(self.emit(f"icmp sgt i64 {value.name}, {high}"))
        return value

    def checked(self, operation: str, lhs: "_Value", rhs: "_Value | int") -> "_Value":
        operands = f"i64 {lhs.name}, i64 {self.value(rhs).name}"
        pair = self.emit(f"call {{ i64, i1 }} @llvm.{operation}.with.overflow.i64({operands})")
        self.refuse_if(self.emit(f"extractvalue {{ i64, i1 }} {pair}, 1"))
        return _Value(self, self.emit(f"extractvalue {{ i64, i1 }} {pair}, 0"))


@dataclass(frozen=True)
class _Value:
    code: CheckedCode
    name: str

    def __add__(self, other: "_Value | int") -> "_Value":
        return self.code.checked("sadd", self, other)

    def __mul__(self, other: "_Value | int") -> "_Value":
        return self.code.checked("smul", self, other)

    __radd__, __rmul__ = __add__, __mul__

    def __floordiv__(self, divisor: int) -> "_Value":
        """A size's dividend is never negative, and its divisor is a positive constant."""
        quotient = self.code.emit(f"udiv i64 {self.name}, {self.code.value(divisor).name}")
        return _Value(self.code, quotient)
