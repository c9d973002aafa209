"""The one block of bytes that holds a model's constants."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from xdsl.context import Context
from xdsl.dialects import func, llvm, memref
from xdsl.dialects.builtin import (
    DenseIntOrFPElementsAttr,
    MemRefType,
    ModuleOp,
    StringAttr,
    UnitAttr,
    i8,
)
from xdsl.ir import Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact import aligned_bytes
from qnnc.dialects.program import WEIGHTS, Program
from qnnc.dialects.shortcuts import discard, nested_ops, replace_op
from qnnc.dialects.tensors import Array, dense_array, dense_attribute, dtype_of, shape_of
from qnnc.garbage import release_freed_memory
from qnnc.lowering.ir.nest import before
from qnnc.lowering.ir.size_values import index_value, size_of
from qnnc.lowering.to_loops.arena import ALIGNMENT, align

_SAMPLE = 1024
_LARGE = 2**27


@dataclass
class Weights:
    """As they are being laid out. Equal constants are stored once."""

    parts: list[Array] = field(default_factory=list)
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
        self.parts += [np.zeros(start - self.size, np.uint8), data]
        self.size = start + len(data)
        return start

    def to_global(self) -> memref.GlobalOp:
        """Its memory is aligned, so that the model can run on it without a copy."""
        if self.size > _LARGE:  # the block is too large to reuse what their earlier forms took
            release_freed_memory()
        contents = aligned_bytes(self.size or 1)
        np.concatenate([*self.parts, np.zeros(int(not self.size), np.uint8)], out=contents)
        return memref.GlobalOp.get(
            StringAttr(WEIGHTS),
            MemRefType(i8, contents.shape),
            dense_attribute(contents.view(np.int8), is_shared=True),
            constant=UnitAttr(),
        )


def find_weights(program: Program) -> tuple[Operation, Array]:
    """The global and its bytes, at any stage from bufferization on."""
    for op in program.module.ops:
        if isinstance(op, llvm.GlobalOp | memref.GlobalOp) and op.sym_name.data == WEIGHTS:
            value = op.value if isinstance(op, llvm.GlobalOp) else op.initial_value
            if isinstance(value, DenseIntOrFPElementsAttr):
                return op, dense_array(value).reshape(-1).view(np.uint8)
    raise PassFailedException(
        f"the module has no @{WEIGHTS} global; was it printed with constants elided?"
    )


@dataclass(frozen=True)
class StoredWeights:
    """Of a bufferized module."""

    op: Operation
    argument: SSAValue
    """Of `main`."""
    contents: Array

    @staticmethod
    def of(program: Program) -> "StoredWeights":
        op, contents = find_weights(program)
        return StoredWeights(op, program.main.args[1 + bool(program.slots)], contents)

    def constant(self, buffer: SSAValue) -> Array | None:
        """What one of `main`'s buffers holds, if it is a view of the weights."""
        if not isinstance(view := buffer.owner, memref.ViewOp) or view.source is not self.argument:
            return None
        start, dtype = size_of(view.byte_shift), dtype_of(buffer)
        (count,) = map(size_of, view.sizes) if view.sizes else shape_of(buffer)
        return self.contents[start : start + count * dtype.itemsize].view(dtype)

    def lay_out_again(
        self, main: func.FuncOp, weights: Weights, new: dict[SSAValue, Array]
    ) -> None:
        """Move what `main` still reads into `weights`. `new` has other contents for some views."""
        for view in [op for op in nested_ops(main) if type(op) is memref.ViewOp]:
            if view.source is not self.argument:
                continue
            if view.result.first_use is None:
                discard(view)
            else:
                array = new.pop(view.result, None)
                array = self.constant(view.result) if array is None else array
                assert array is not None
                view.operands[1] = index_value(before(view), weights.add(array))
        replace_op(self.op, stored := weights.to_global())
        Rewriter.replace_value_with_new_type(self.argument, stored.type)
        main.update_function_type()


@dataclass(frozen=True)
class ShareWeights(ModulePass):
    """Move the weights into a block that other modules use too. `qopt` has no others to give it."""

    name = "share-weights"

    shared: Weights

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        StoredWeights.of(program).lay_out_again(program.main, self.shared, {})
