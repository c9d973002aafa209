"""Changing the weights to suit 16-bit sums.

The change is made to the very bytes that the kernel reads, so no later step can undo its proof.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from math import prod
from typing import Any

import numpy as np
from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects import arith, func, memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, ModuleOp, i32
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import BlockArgument, Operation, SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import is_fixed
from qnnc.artifact.threads import thread_count
from qnnc.codegen.targets import Target
from qnnc.codegen.workers import Job, in_parallel
from qnnc.dialects import kernel
from qnnc.dialects.program import Program
from qnnc.dialects.shortcuts import create
from qnnc.dialects.tensors import Array, shape_of
from qnnc.lowering.implementations import implementation_of
from qnnc.lowering.implementations.choice import Choice
from qnnc.lowering.implementations.contraction import Contraction
from qnnc.lowering.implementations.dot_product.tiling import packed_tile
from qnnc.lowering.implementations.measured_sums.bounds import STEPS, measure_weights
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
    """Lower the weights that could overflow narrow sums, and add their rest from a table.

    Measured sums keep all of their weights, as unsigned bytes, and get a table of their limits.
    """

    name = "split-outliers"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        require_buffers(program, self)
        target, calls = commit_to_target(program), calls_by_kernel(program.main)
        products = [
            (function, generic)
            for function in program.kernels
            for generic in generics(function.body.block)
            if implementation_of(Nest.of(generic), target).completion
            and not isinstance(generic.next_op, kernel.CompletionOp)
        ]
        if products:
            splitter = _Splitter(StoredWeights.of(program), target)
            for function, generic in products:
                splitter.plan(function, generic, calls[function.sym_name.data])
            splitter.split()
            splitter.old.lay_out_again(program.main, Weights(), splitter.new)


_Change = tuple[Operation, Callable[[Array], list[Array]]]
"""What completes the sums, and what makes the new weights and the two tables out of the panels."""


def _lower_outliers(generic: GenericOp, lhs: Stream, tables: list[SSAValue]) -> _Change:
    choice = Choice.of(nest := Nest.of(generic))
    strides, way = reduction_strides(nest, lhs), choice.outliers
    if not is_fixed(*strides[1:]) or way is None:
        raise PassFailedException("narrow sums need fixed inner strides, and a way for outliers")

    def change(panels: Array) -> list[Array]:
        split = split_outliers(panels, choice.joined or 1)
        return [split.kept, *outlier_table(split, way, nest.reduction, strides)]

    return kernel.AddOutliersOp(way, generic.operands[-1], *tables), change


def _add_excess(generic: GenericOp, _: Stream, tables: list[SSAValue]) -> _Change:
    nest, weight = Nest.of(generic), generic.body.block.args[1]
    if Contraction.of(nest).rhs_dtype != np.int8 or Choice.of(nest).joined != STEPS:
        raise PassFailedException(f"measured sums need signed weights, and joined = {STEPS}")
    Rewriter.replace_op(next(iter(weight.uses)).operation, arith.ExtUIOp(weight, i32))
    return kernel.RemoveExcessOp(generic.operands[-1], *tables), measure_weights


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
            raise PassFailedException("16-bit sums need weights that are a kernel's argument")
        if nest.reduction[-2] % (choice.joined or 1):
            raise PassFailedException(f"{choice.implementation} needs steps in {choice.joined}s")

        is_narrow = implementation_of(nest, self.target).completion is kernel.AddOutliersOp
        tables = [body.insert_arg(_TABLE, len(body.args)) for _ in range(2)]
        completion, change = (_lower_outliers if is_narrow else _add_excess)(
            generic, lhs, [*tables]
        )
        Rewriter.insert_op(completion, InsertPoint.after(generic))
        function.update_function_type()
        for call in calls:
            if (weights := self.old.constant(call.operands[rhs.buffer.index])) is None:
                raise PassFailedException("16-bit sums need constant weights")
            panels = weights.reshape(-1, prod(nest.reduction[:-1]), width, WORD)
            self.jobs.append(partial(change, panels))
            self.readers.append((call, rhs.buffer.index))

    def split(self) -> None:
        results = in_parallel(self.jobs, thread_count(None))  # NumPy releases the GIL
        for (call, position), (kept, *tables) in zip(self.readers, results, strict=True):
            builder, operands = before(call), list(call.operands)
            operands[position] = self._view(builder, kept, operands[position].type)
            call.operands = [*operands, *(self._view(builder, each, _TABLE) for each in tables)]

    def _view(self, builder: Builder, array: Array, type: Any) -> SSAValue:
        array = array.ravel() if array.size else np.zeros(1, array.dtype)
        sizes = [index_value(builder, array.size)] * (shape_of(type) == (DYNAMIC_INDEX,))
        view = create(memref.ViewOp, [self.old.argument, index_value(builder, 0), *sizes], [type])
        self.new[builder.insert(view).result] = array
        return view.result
