"""The part of a library's IR that describes one model. api.ll says what it must define."""

import re
from itertools import accumulate

from qnnc.artifact.index_ranges import complaint
from qnnc.artifact.sizes import MAX_SIZE, is_fixed, symbols_of
from qnnc.artifact.steering import room_for
from qnnc.codegen.architectures import find_architecture
from qnnc.codegen.library.checked_code import CheckedCode, Value
from qnnc.codegen.library.constants import array_constant, string_constant
from qnnc.codegen.library.interface import Interface, Tensor
from qnnc.codegen.targets import Target


def describe_types(interface: Interface) -> list[str]:
    """They must precede their uses."""
    return [
        f"%Extents = type {{ [{extent_starts(interface)[-1]} x i64] }}",
        f"%Results = type {{ [{len(interface.outputs)} x ptr] }}",
    ]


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
    }
    lines = [f"@model.{name} = private constant i32 {count}" for name, count in counts.items()]
    lines.append(string_constant("@model.target", target.name))
    lines += [string_constant(f"@size.{i}", name) for i, name in enumerate(interface.symbols)]
    names = [f"@size.{index}" for index in range(len(interface.symbols))]
    lines.append(array_constant("@model.size_names", "ptr", names))

    records, starts = [], extent_starts(interface)
    for index, tensor in enumerate(tensors):
        name, dtype, shape = (f"@tensor.{index}.{field}" for field in ("name", "dtype", "shape"))
        rank, element_bytes = len(tensor.shape), tensor.dtype.itemsize
        lines += [
            string_constant(name, tensor.name),
            string_constant(dtype, tensor.dtype.name),
            array_constant(shape, "i64", [size if is_fixed(size) else -1 for size in tensor.shape]),
        ]
        axis = -1 if tensor.padded_axis is None else tensor.padded_axis
        numbers = f"i32 {rank}, i32 {element_bytes}, i32 {axis}, i32 {tensor.is_held:d}"
        records.append(f"{{ ptr {name}, ptr {dtype}, ptr {shape}, {numbers} }}")
    lines.append(array_constant("@model.tensors", "%Tensor", records))
    lines.append(array_constant("@model.extent_starts", "i32", starts[:-1]))
    lines.append(_trim(interface.outputs, starts[len(interface.inputs) :]))
    lines += _index_error(interface)
    return "\n".join([*lines, _resolve(interface, tensors, target)])


def extent_starts(interface: Interface) -> list[int]:
    """Of the inputs and the outputs, and then the end."""
    lengths = (len(each.shape) + 1 for each in (*interface.inputs, *interface.outputs))
    return [*accumulate(lengths, initial=1)]


def most_bytes(target: Target) -> int:
    return 2 ** (8 * find_architecture(target.architecture).pointer_bytes - 1) - 1


def _resolve(interface: Interface, tensors: tuple[Tensor, ...], target: Target) -> str:
    """The sizes that the run decides count as 1. An axis that has one is -1, and takes no bytes."""
    code, decided = CheckedCode(), interface.decided
    given = code.load_each("%sizes", interface.symbols)
    for name, value in given.items():
        code.within(value, int(name not in interface.may_be_0), MAX_SIZE)
    values = given | dict.fromkeys([*decided, *map(room_for, decided)], 1)
    for condition in interface.conditions:
        code.within(code.evaluate(condition, values), 0)

    largest = most_bytes(target)
    extents: list[Value | int] = [
        code.within(code.evaluate(interface.arena_bytes, values), 0, largest)
    ]
    for tensor in tensors:
        total = code.value(0 if tensor.is_held else tensor.dtype.itemsize)
        for size in tensor.shape:
            if symbols_of(size).isdisjoint(decided):
                extents.append(code.within(code.evaluate(size, values), 0, largest))
                total *= extents[-1]
            else:
                extents.append(-1)
        extents.append(code.within(total, 0, largest))
    for index, extent in enumerate(extents):
        code.store(extent, "%extents", index)
    return code.function("i1 @model.resolve(ptr %sizes, ptr %extents)", f"i1 {code.is_valid}")


def _trim(outputs: tuple[Tensor, ...], starts: list[int]) -> str:
    code, first_size = CheckedCode(), 0

    def product(start: int, end: int, factor: int) -> str:
        total = str(factor)
        for index in range(start, end):
            total = code.emit(f"mul i64 {total}, {code.load('%extents', index).name}")
        return total

    for index, (tensor, start) in enumerate(zip(outputs, starts, strict=False)):
        if (axis := tensor.padded_axis) is not None:
            end, element_bytes = start + len(tensor.shape), tensor.dtype.itemsize
            buffer = code.emit(f"load ptr, ptr {code.element('%outputs', index, 'ptr')}")
            blocks = product(start, start + axis, 1)
            padded = product(start + axis, end, element_bytes)
            code.store(code.load("%true_sizes", first_size + axis), "%extents", start + axis)
            kept = product(start + axis, end, element_bytes)
            arguments = f"ptr {buffer}, i64 {blocks}, i64 {padded}, i64 {kept}"
            code.lines.append(f"call void @close_up({arguments})")
        first_size += len(tensor.shape)

    return code.function("void @model.trim(ptr %outputs, ptr %true_sizes, ptr %extents)")


def _index_error(interface: Interface) -> list[str]:
    code, type, found = CheckedCode(), f"i{8 * interface.index_dtype.itemsize}", "null"
    constants = []
    for index, (node, first, last) in reversed([*enumerate(interface.index_ranges)]):
        message, first = f"@index_error.{index}", re.sub("^- ", "-", first)
        constants.append(string_constant(message, complaint(node, "an index", first, last)))
        slot = code.element("%strays", index, type)
        is_stray = code.emit(f"icmp ne {type} {code.emit(f'load {type}, ptr {slot}')}, 0")
        found = code.emit(f"select i1 {is_stray}, ptr {message}, ptr {found}")

    return [*constants, code.function("ptr @model.index_error(ptr %strays)", f"ptr {found}")]
