"""The registers of many threads, and the operands of one instruction."""

import re
from dataclasses import dataclass, field
from functools import cache
from types import EllipsisType

import numpy as np

from qnnc.runtime.emulation.host_memory import POISON
from qnnc.runtime.emulation.ptx.memory import Array, GlobalMemory, SharedMemory, Traffic
from qnnc.runtime.emulation.ptx.syntax import Kernel, PtxError

WARP = 32

TYPES = {
    "pred": np.dtype(bool),
    **{f"f{bits}": np.dtype(f"f{bits // 8}") for bits in (32, 64)},
    **{
        f"{letter}{bits}": np.dtype(f"{kind}{bits // 8}")
        for letter, kind in ("bu", "uu", "si")
        for bits in (8, 16, 32, 64)
    },
}

_NUMBER = re.compile(r"-?\d")


@dataclass
class Grid:
    """The threads of some blocks of a launch."""

    kernel: Kernel
    count: int
    registers: dict[str, Array]
    """Their bits, as unsigned integers."""
    global_memory: GlobalMemory
    shared_memory: SharedMemory
    local_memory: SharedMemory
    """As that of blocks of one thread."""
    traffic: Traffic | None = None
    _types: dict[str, np.dtype] = field(default_factory=dict)

    def register(self, name: str) -> Array:
        if name not in self.registers:
            size = self.count * self.type_of(name).itemsize
            poison = np.full(size, 1 if self.type_of(name).kind == "b" else POISON, np.uint8)
            self.registers[name] = poison.view(self.type_of(name))
        return self.registers[name]

    def type_of(self, name: str) -> np.dtype:
        if name not in self._types:
            declared = self.kernel.register_types
            type = declared.get(name) or declared.get(name.rstrip("0123456789"))
            if type not in TYPES:
                raise PtxError(f"{name} is not a register that the interpreter knows")
            self._types[name] = TYPES["pred" if type == "pred" else f"b{type[1:]}"]
        return self._types[name]


class Threads:
    """Those that are at the same instruction. Unless they are all, they work on copies of their
    registers, which `finish` writes back.
    """

    def __init__(self, grid: Grid, numbers: Array) -> None:
        self.grid, self.numbers = grid, numbers
        self._are_all = len(numbers) == grid.count
        self._values = grid.registers if self._are_all else {}
        self._written: set[str] = set()

    def read(self, operand: str, dtype: np.dtype) -> Array:
        """A register that is wider than `dtype` gives its low bits."""
        if (bits := self._values.get(operand)) is None:
            if operand.startswith("!"):
                return ~self.read(operand[1:], dtype)
            if (value := self._constant(operand, dtype)) is not None:
                return np.broadcast_to(value, len(self.numbers))
            bits = self.grid.register(operand)
            bits = self._values[operand] = bits if self._are_all else bits[self.numbers]
        return bits.view(dtype) if bits.itemsize == dtype.itemsize else bits.astype(dtype)

    def write(self, name: str, values: Array) -> None:
        """A register that is wider than the values gets them extended, by their own signedness."""
        if name != "_":
            dtype = self.grid.type_of(name)
            is_as_wide = values.itemsize == dtype.itemsize
            self._values[name] = values.view(dtype) if is_as_wide else values.astype(dtype)
            self._written.add(name)

    def address(self, operand: str) -> Array:
        base, _, offset = operand.strip("[]").partition("+")
        is_short = base.startswith("%") and self.grid.type_of(base).itemsize == 4
        start = self.read(base, TYPES["u32" if is_short else "s64"]).astype(np.int64, copy=False)
        return start + int(offset, 0) if offset else start

    def count_traffic(self, addresses: Array, size: int, among: Array | EllipsisType = ...) -> None:
        if self.grid.traffic is not None:
            self.grid.traffic.add(self.numbers[among] // WARP, addresses[among], size)

    def require_whole_warps(self) -> None:
        if not self._are_all and (np.bincount(self.numbers // WARP) % WARP).any():
            raise PtxError("only some threads of a warp reached an instruction that needs them all")

    def finish(self) -> None:
        for name in () if self._are_all else self._written:
            whole = self.grid.register(name).copy()  # a move leaves two registers one array
            whole[self.numbers] = self._values[name]
            self.grid.registers[name] = whole

    def _constant(self, operand: str, dtype: np.dtype) -> Array | None:
        if operand == self.grid.kernel.frame:
            return np.zeros((), dtype)
        if operand in self.grid.kernel.shared:
            return np.array(self.grid.kernel.shared[operand], dtype)
        return _immediate(operand, dtype) if _NUMBER.match(operand) else None


@cache
def _immediate(text: str, dtype: np.dtype) -> Array:
    is_float = text[:2].lower() in ("0f", "0d")
    bits = int(text[2:], 16) if is_float else int(text.removesuffix("U"), 0)
    if dtype.kind == "b":
        return np.array(bits != 0)
    return np.array(bits % 256**dtype.itemsize, f"u{dtype.itemsize}").view(dtype)
