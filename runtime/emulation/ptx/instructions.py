"""Turning each instruction into a function of the threads that run it."""

from collections.abc import Callable
from functools import partial

import numpy as np

from qnnc.runtime.emulation.ptx.arithmetic import Formula, find_formula
from qnnc.runtime.emulation.ptx.matrices import MMA_SHAPES, load_matrices, multiply_matrices
from qnnc.runtime.emulation.ptx.memory import Array, SharedMemory
from qnnc.runtime.emulation.ptx.syntax import Instruction, PtxError, elements
from qnnc.runtime.emulation.ptx.threads import TYPES, Threads

Step = Callable[[Threads], None]

_LOADS_AND_STORES = {"nc", "v2", "v4"}


def decode(instruction: Instruction) -> Step:
    """For all but branches, barriers and returns, which decide what runs next."""
    if formula := find_formula(instruction.opcode, instruction.modifiers):
        return partial(_compute, formula, instruction.operands)
    if action := _find_action(instruction):
        return partial(action, instruction)
    raise PtxError(f"unknown instruction `{instruction.text}`")


def _find_action(instruction: Instruction) -> Callable[[Instruction, Threads], None] | None:
    match instruction.opcode, *instruction.modifiers:
        case "mov", type if type in TYPES:
            return _move
        case "cvta", "to", "global", "u64":  # no other address is generic
            return _move
        case "ld", "param", "b64" | "u64":
            return _load_parameter
        case (("ld" | "st") as opcode, "global" | "shared" | "local", *options, type):
            if type in TYPES and set(options) <= _LOADS_AND_STORES:
                return _load if opcode == "ld" else _store
        case "cp", "async", "ca" | "cg", "shared", "global":
            return _copy_async
        case "cp", "async", "commit_group":
            return lambda _, threads: threads.grid.shared_memory.commit_copies(threads.numbers)
        case "cp", "async", "wait_group":
            return _await_copies
        case "ldmatrix", "sync", "aligned", "m8n8", "x1" | "x2" | "x4", "shared", "b16":
            return load_matrices
        case "mma", "sync", "aligned", shape, "row", "col", "s32", "s8" | "u8", "s8" | "u8", "s32":
            return multiply_matrices if shape in MMA_SHAPES else None
    return None


def _compute(formula: Formula, operands: tuple[str, ...], threads: Threads) -> None:
    sources = zip(operands[1:], formula.operands, strict=True)
    threads.write(operands[0], formula.function(*(threads.read(*each) for each in sources)))


def _pack(threads: Threads, operand: str, dtype: np.dtype) -> Array:
    """For each thread, the elements' bytes end to end."""
    parts = np.stack([threads.read(each, dtype) for each in elements(operand)], axis=1)
    return parts.view(f"V{parts.shape[1] * dtype.itemsize}").ravel()


def _unpack(threads: Threads, operand: str, values: Array, dtype: np.dtype) -> None:
    parts = np.ascontiguousarray(values).view(dtype).reshape(len(values), -1)
    for index, register in enumerate(elements(operand)):
        threads.write(register, np.ascontiguousarray(parts[:, index]))


def _move(instruction: Instruction, threads: Threads) -> None:
    (destination, source), dtype = instruction.operands, TYPES[instruction.modifiers[-1]]
    count = max(len(elements(destination)), len(elements(source)))
    part = np.dtype(f"u{dtype.itemsize // count}")
    if count == 1:
        threads.write(destination, threads.read(source, dtype))
    elif source.startswith("{"):
        threads.write(destination, _pack(threads, source, part).view(dtype))
    else:
        _unpack(threads, destination, threads.read(source, dtype), part)


def _load_parameter(instruction: Instruction, threads: Threads) -> None:
    destination, source = instruction.operands
    number = threads.grid.kernel.parameters.index(source.strip("[]"))
    pointer = np.uint64(threads.grid.global_memory.pointers[number])
    threads.write(destination, np.broadcast_to(pointer, len(threads.numbers)))


def _near(instruction: Instruction, threads: Threads) -> SharedMemory:
    grid = threads.grid
    return grid.local_memory if instruction.modifiers[0] == "local" else grid.shared_memory


def _load(instruction: Instruction, threads: Threads) -> None:
    (destination, source), dtype = instruction.operands, TYPES[instruction.modifiers[-1]]
    addresses, size = threads.address(source), len(elements(destination)) * dtype.itemsize
    if instruction.modifiers[0] == "global":
        values = threads.grid.global_memory.load(addresses, size)
        threads.count_traffic(addresses, size)
    else:
        values = _near(instruction, threads).load(threads.numbers, addresses, size)
    _unpack(threads, destination, values, dtype)


def _store(instruction: Instruction, threads: Threads) -> None:
    (destination, source), dtype = instruction.operands, TYPES[instruction.modifiers[-1]]
    addresses, values = threads.address(destination), _pack(threads, source, dtype)
    if instruction.modifiers[0] == "global":
        threads.grid.global_memory.store(addresses, values)
        threads.count_traffic(addresses, values.itemsize)
    else:
        _near(instruction, threads).store(threads.numbers, addresses, values)


def _copy_async(instruction: Instruction, threads: Threads) -> None:
    destination, source, written, *source_size = instruction.operands
    size, read = int(written, 0), threads.read(next(iter(source_size), written), TYPES["u32"])
    if (read > size).any():
        raise PtxError("cp.async must not read more than it writes")
    values = np.zeros(len(read), f"V{size}")
    if (reads := read > 0).any():  # the others may have any address
        addresses = threads.address(source)
        values[reads] = threads.grid.global_memory.load(addresses[reads], size)
        threads.count_traffic(addresses, size, reads)
    values.view(np.uint8).reshape(len(read), -1)[np.arange(size) >= read[:, None]] = 0
    threads.grid.shared_memory.start_copy(threads.numbers, threads.address(destination), values)


def _await_copies(instruction: Instruction, threads: Threads) -> None:
    threads.grid.shared_memory.await_copies(threads.numbers, int(instruction.operands[0]))
