"""From `qnn` and `nn` to `linalg.generic` and `arith`, on signless tensors."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from xdsl.builder import Builder
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import MemRefType, ModuleOp, TensorType, i64
from xdsl.ir import Block, Region
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint

from qnnc.artifact.sizes import OR_0, substitute, symbols_of
from qnnc.dialects import nn
from qnnc.dialects.program import Program
from qnnc.dialects.shortcuts import discard, replace_op
from qnnc.dialects.tensors import shape_of
from qnnc.lowering.ir.nest import erase_all_unused
from qnnc.lowering.ir.size_values import DecidedSizes, numbered
from qnnc.lowering.stages import choose_target
from qnnc.lowering.to_linalg import (
    attention,
    fixed_point,
    movement,
    packed,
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
from qnnc.lowering.to_linalg.caches import tie_caches
from qnnc.lowering.to_linalg.control import held_types, lower_block
from qnnc.lowering.to_linalg.emitter import Emitter
from qnnc.lowering.to_linalg.index_checks import report_stray_indices
from qnnc.lowering.to_linalg.plan import Plan
from qnnc.transforms.agreeing_sizes import common_spelling
from qnnc.transforms.expansion import ExpandCompositeOps
from qnnc.transforms.folding import is_identity
from qnnc.transforms.specialize import change_sizes
from qnnc.transforms.usual_sizes import usual_sizes

# They register themselves with `lower`.
_LOWERINGS = (
    attention,
    fixed_point,
    movement,
    packed,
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
    """Lower each `qnn` and `nn` op to `linalg.generic`s. Zero points become row and column sums.

    The result suits any target. `target` only sizes the tiles of routines, and on a CPU lets caches
    have spare rows.
    """

    name = "convert-qnn-to-linalg"

    target: str | None = None

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        if program.stage != "qnn":
            return
        ExpandCompositeOps().apply(ctx, op)
        main = program.main
        usual = usual_sizes(program) if program.slots else {}
        program.leave_qnn_stage()
        target, body, pitches = choose_target(program, self.target), Block(), {}
        if program.slots:
            _number_symbols(program, usual)
            pitches = tie_caches(program)

        emitter = Emitter(Builder(InsertPoint.at_end(body)), target, pitches=pitches)
        for old, held in zip(main.args, held_types(main.args, emitter), strict=True):
            body.insert_arg(held, len(body.args)).name_hint = old.name_hint
        arguments, slots, plan = body.args, program.slots, None
        if steering := program.steering:
            types = (type for op in program.steps for type in op.result_types)
            in_shapes = symbols_of(*(size for type in types for size in shape_of(type)))
            plan = Plan(emitter.builder, slots, DecidedSizes.of(program), in_shapes)
        if slots:
            vector = (MemRefType if plan else TensorType)(i64, [len(slots)])
            body.insert_arg(vector, 0).name_hint = "sizes"
            emitter.sizes = body.args[:1]

        results = lower_block(main.body.block, arguments, emitter, plan, len(program.symbols))
        if steering and plan:
            program.steering = replace(steering, checks=tuple(plan.checks))
        else:
            results += report_stray_indices(program, program.steps, emitter)
        body.add_op(func.ReturnOp(*results))
        signature = (body.arg_types, [result.type for result in results])
        replace_op(main, *emitter.routines.values(), func.FuncOp("main", signature, Region(body)))
        erase_all_unused(program)


def _number_symbols(program: Program, usual: Mapping[str, int]) -> None:
    names = {
        name: numbered(index, usual.get(name), name.endswith(OR_0))
        for index, name in enumerate(program.slots)
    }
    respelt = common_spelling(program)
    change_sizes(program.main, lambda size: substitute(respelt(size), names))
    for op in program.steps:
        if isinstance(op, nn.SliceOp) and is_identity(op):
            op.result.replace_all_uses_with(op.input)
            discard(op)
