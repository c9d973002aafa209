"""The one block of bytes that holds a model's constants."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from xdsl.dialects import memref
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, MemRefType, StringAttr, UnitAttr, i8
from xdsl.ir import SSAValue
from xdsl.traits import SymbolTable
from xdsl.utils.exceptions import PassFailedException

from qnnc.dialects.program import WEIGHTS, Program
from qnnc.dialects.tensors import Array, dense_array, dense_attribute, dtype_of, shape_of
from qnnc.lowering.ir.size_values import size_of
from qnnc.lowering.to_loops.arena import ALIGNMENT, align

_SAMPLE = 1024


@dataclass
class Weights:
    """As they are being laid out. Equal constants are stored once."""

    parts: list[Any] = field(default_factory=list)
    size: int = 0
    stored: defaultdict[bytes, list[tuple[Array, int]]] = field(
        default_factory=lambda: defaultdict(list)
    )
    """Each with its offset, by a sample of its bytes. Hashing them all would take longer."""

    def add(self, array: Array) -> int:
        data = np.ascontiguousarray(array).reshape(-1).view(np.uint8)
        alike = self.stored[data[:: 1 + len(data) // _SAMPLE | 1].tobytes()]
        for earlier, start in alike:
            if np.array_equal(earlier, data):
                return start
        # A GPU's vector accesses must be aligned, and may be 16 bytes wide.
        alignment = next((each for each in (ALIGNMENT, 16) if len(data) >= each), 8)
        alike.append((data, start := align(self.size, alignment)))
        self.parts += [bytes(start - self.size), data]
        self.size = start + len(data)
        return start

    def to_global(self) -> memref.GlobalOp:
        contents = np.frombuffer(b"".join(self.parts) or bytes(1), np.int8)
        return memref.GlobalOp.get(
            StringAttr(WEIGHTS),
            MemRefType(i8, contents.shape),
            dense_attribute(contents),
            constant=UnitAttr(),
        )


@dataclass(frozen=True)
class StoredWeights:
    """Of a bufferized module."""

    op: memref.GlobalOp
    argument: SSAValue
    """Of `main`."""
    contents: Array

    @staticmethod
    def of(program: Program) -> "StoredWeights":
        op = SymbolTable.lookup_symbol(program.module, WEIGHTS)
        if not isinstance(op, memref.GlobalOp) or not isinstance(
            dense := op.initial_value, DenseIntOrFPElementsAttr
        ):
            raise PassFailedException(
                f"the module has no @{WEIGHTS} global; was it printed with constants elided?"
            )
        return StoredWeights(op, program.main.args[1 + bool(program.symbols)], dense_array(dense))

    def constant(self, buffer: SSAValue) -> Array | None:
        """What one of `main`'s buffers holds, if it is a view of the weights."""
        if not isinstance(view := buffer.owner, memref.ViewOp) or view.source is not self.argument:
            return None
        start, dtype, (count,) = size_of(view.byte_shift), dtype_of(buffer), shape_of(buffer)
        return self.contents[start : start + count * dtype.itemsize].view(dtype)
