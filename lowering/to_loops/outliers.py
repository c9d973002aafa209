"""Taking out of the weights what 16-bit sums could not hold.

The split is made of the very bytes that the kernel reads, so no later step can undo its proof.
"""

from dataclasses import dataclass, field
from functools import partial
from math import prod
from typing import Any

import numpy as np
from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects import func, memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, ModuleOp, i32
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import BlockArgument, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import is_fixed
from qnnc.artifact.threads import thread_count
from qnnc.codegen.targets import Target
from qnnc.codegen.workers import Job, in_parallel
from qnnc.dialects import kernel
from qnnc.dialects.program import Program
from qnnc.dialects.tensors import Array, Shape, shape_of
from qnnc.lowering.implementations.choice import Choice
from qnnc.lowering.implementations.dot_product.tiling import packed_tile
from qnnc.lowering.implementations.narrow_sums.corrections import reduction_strides
from qnnc.lowering.implementations.narrow_sums.saturation import WORD, split_outliers
from qnnc.lowering.implementations.narrow_sums.table import outlier_table
from qnnc.lowering.ir.nest import Nest, before, generics
from qnnc.lowering.ir.size_values import index_value
from qnnc.lowering.ir.structured import ScalarCode
from qnnc.lowering.kernels.layers import Stream
from qnnc.lowering.stages import calls_by_kernel, commit_to_target, require_buffers
from qnnc.lowering.to_loops.weights import StoredWeights, Weights

_TABLE = MemRefType(i32, [DYNAMIC_INDEX])
"""Its length is open, so that layers with different counts of outliers can share a kernel."""


@dataclass(frozen=True)
class SplitOutliers(ModulePass):
    """Lower the weights that could overflow narrow sums, and add their rest from a table."""

    name = "split-outliers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        require_buffers(program, self)
        target, calls = commit_to_target(program), calls_by_kernel(program.main)
        products = [
            (function, generic)
            for function in program.kernels
            for generic in generics(function.body.block)
            if Choice.of(Nest.of(generic)).outliers
            and not isinstance(generic.next_op, kernel.AddOutliersOp)
        ]
        if products:
            splitter = _Splitter(StoredWeights.of(program), target)
            for function, generic in products:
                splitter.plan(function, generic, calls[function.sym_name.data])
            splitter.split()
            splitter.old.lay_out_again(program.main, Weights(), splitter.new)


def _split(panels: Array, choice: Choice, extents: Shape, strides: list[int]) -> list[Array]:
    """The lowered weights, and the two tables."""
    assert choice.outliers is not None
    split = split_outliers(panels, choice.joined or 1)
    return [split.kept, *outlier_table(split, choice.outliers, extents, strides)]


@dataclass
class _Splitter:
    old: StoredWeights
    target: Target
    new: dict[SSAValue, Array] = field(default_factory=dict)
    """What each new view of the weights is to hold."""
    jobs: list[Job[list[Array]]] = field(default_factory=list)
    readers: list[tuple[func.CallOp, int]] = field(default_factory=list)
    """For each job, the call that takes its results, and the position of the weights."""

    def plan(self, function: func.FuncOp, generic: GenericOp, calls: list[func.CallOp]) -> None:
        nest, body = Nest.of(generic), function.body.block
        choice, width = Choice.of(nest), packed_tile(nest, self.target).columns
        lhs, rhs = (Stream.of(ScalarCode(body), each.value, each.indices) for each in nest.inputs)
        if not lhs or not rhs or not isinstance(rhs.buffer, BlockArgument):
            raise PassFailedException("narrow sums need weights that are a kernel's argument")
        strides = reduction_strides(nest, lhs)
        joined, position = choice.joined or 1, rhs.buffer.index
        if not is_fixed(*strides[1:]) or nest.reduction[-2] % joined:
            raise PassFailedException(
                f"narrow sums need fixed inner strides, and steps in {joined}s"
            )

        assert choice.outliers is not None
        tables = [body.insert_arg(_TABLE, len(body.args)) for _ in range(2)]
        added = kernel.AddOutliersOp(choice.outliers, generic.operands[-1], *tables)
        Rewriter.insert_op(added, InsertPoint.after(generic))
        function.update_function_type()
        for call in calls:
            if (weights := self.old.constant(call.operands[position])) is None:
                raise PassFailedException("narrow sums need constant weights")
            panels = weights.reshape(-1, prod(nest.reduction[:-1]), width, WORD)
            self.jobs.append(partial(_split, panels, choice, nest.reduction, strides))
            self.readers.append((call, position))

    def split(self) -> None:
        results = in_parallel(self.jobs, thread_count(None))  # NumPy releases the GIL
        for (call, position), (kept, *tables) in zip(self.readers, results, strict=True):
            builder, operands = before(call), list(call.operands)
            operands[position] = self._view(builder, kept, operands[position].type)
            call.operands = [*operands, *(self._view(builder, each, _TABLE) for each in tables)]

    def _view(self, builder: Builder, array: Array, type: Any) -> SSAValue:
        array = array.ravel() if array.size else np.zeros(1, array.dtype)
        sizes = [index_value(builder, array.size)] * (shape_of(type) == (DYNAMIC_INDEX,))
        view = memref.ViewOp(self.old.argument, index_value(builder, 0), sizes, type)
        self.new[builder.insert(view).result] = array
        return view.result
