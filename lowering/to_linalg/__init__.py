"""From `qnn` and `nn` to `linalg.generic` and `arith`, on signless tensors."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Block, Region
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from qnnc.artifact.sizes import SizeNeeded, substitute
from qnnc.dialects import nn
from qnnc.dialects.program import NODE, Program, describe
from qnnc.dialects.shortcuts import discard, replace_op
from qnnc.dialects.tensors import dtype_of, shape_of, signless, tensor_type
from qnnc.lowering.ir.expressions import Read
from qnnc.lowering.ir.nest import erase_unused
from qnnc.lowering.ir.size_values import numbered
from qnnc.lowering.to_linalg import (
    movement,
    plain,
    pooling,
    products,
    quantized,
    random,
    reductions,
    roi_align,
    selection,
    sequential,
    sines,
    small_floats,
)
from qnnc.lowering.to_linalg.casts import carrier
from qnnc.lowering.to_linalg.emitter import Emitter, lower
from qnnc.lowering.to_linalg.index_checks import report_stray_indices
from qnnc.transforms.agreeing_sizes import common_spelling
from qnnc.transforms.expansion import ExpandCompositeOps
from qnnc.transforms.folding import is_identity
from qnnc.transforms.specialize import change_sizes
from qnnc.transforms.usual_sizes import usual_sizes

# They register themselves with `lower`.
_LOWERINGS = (
    movement,
    plain,
    pooling,
    products,
    quantized,
    random,
    reductions,
    roi_align,
    selection,
    sequential,
    sines,
    small_floats,
)


@dataclass(frozen=True)
class ConvertQnnToLinalg(ModulePass):
    """Lower each `qnn` and `nn` op to `linalg.generic`s. Zero points become row and column sums."""

    name = "convert-qnn-to-linalg"

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        if program.stage != "qnn":
            return
        ExpandCompositeOps().apply(ctx, op)
        main = program.main
        usual = usual_sizes(program) if program.symbols else {}
        program.leave_qnn_stage()
        if symbols := program.symbols:
            _number_symbols(program, usual)

        carriers = [carrier(dtype_of(each)) for each in main.args]
        types = [
            tensor_type(shape_of(each), signless(dtype))
            for each, dtype in zip(main.args, carriers, strict=True)
        ]
        body = Block(arg_types=types)
        emitter = Emitter(Builder(InsertPoint.at_end(body)))
        for old, new, dtype in zip(main.args, body.args, carriers, strict=True):
            new.name_hint = old.name_hint
            emitter.values[old] = Read(shape_of(old), dtype, new)
        if symbols:
            body.insert_arg(tensor_type([len(symbols)], np.int64), 0).name_hint = "sizes"
            emitter.sizes = body.args[:1]

        *ops, terminator = main.body.block.ops
        for each in ops:
            emitter.attributes = {
                key: each.attributes[key] for key in {NODE} & each.attributes.keys()
            }
            try:
                lowered = lower(each, emitter)
            except SizeNeeded as error:
                raise error.blame(describe(each)) from None
            exprs = lowered if isinstance(lowered, tuple) else (lowered,)
            for result, expr in zip(each.results, exprs, strict=True):
                emitter.values[result] = emitter.store(expr, shape_of(result))

        results = [emitter.tensor(emitter[result]) for result in terminator.operands]
        results += report_stray_indices(program, ops, emitter)
        body.add_op(func.ReturnOp(*results))
        erase_unused(body)
        signature = (body.arg_types, [result.type for result in results])
        replace_op(main, *emitter.routines.values(), func.FuncOp("main", signature, Region(body)))


def _number_symbols(program: Program, usual: Mapping[str, int]) -> None:
    names = {name: numbered(index, usual.get(name)) for index, name in enumerate(program.symbols)}
    respelt = common_spelling(program)
    change_sizes(program.main, lambda size: substitute(respelt(size), names))
    for op in program.main.body.ops:
        if isinstance(op, nn.SliceOp) and is_identity(op):
            op.result.replace_all_uses_with(op.input)
            discard(op)
