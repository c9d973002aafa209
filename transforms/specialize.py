"""Giving values to a module's symbolic sizes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

import numpy as np
from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.ir import SSAValue
from xdsl.passes import ModulePass
from xdsl.rewriter import Rewriter
from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import is_fixed, may_hold, spell_condition, substitute
from qnnc.dialects import nn
from qnnc.dialects.base import stated_sizes
from qnnc.dialects.program import Program
from qnnc.dialects.tensors import dtype_of, shape_of, tensor_type


def substitute_sizes(function: func.FuncOp, values: Mapping[str, int]) -> None:
    change_sizes(function, lambda size: substitute(size, values))


def change_sizes(function: func.FuncOp, change: Callable[[int], int]) -> None:
    change = cache(change)

    def retype(value: SSAValue) -> None:
        if not is_fixed(*(shape := shape_of(value))):
            type = tensor_type([*map(change, shape)], dtype_of(value))
            Rewriter.replace_value_with_new_type(value, type)

    for argument in function.args:
        retype(argument)
    *ops, terminator = function.body.block.ops
    for op in ops:
        for result in op.results:
            retype(result)
        if isinstance(op, nn.ReshapeOp | nn.BroadcastOp):
            op.shape = stated_sizes(shape_of(op.result))
        elif isinstance(op, nn.SliceOp):
            op.sizes = stated_sizes(shape_of(op.result))
        elif isinstance(op, nn.PadOp):
            op.properties = nn.pad_properties(*([*map(change, each)] for each in op.widths))
        elif isinstance(op, nn.SizesOp):
            sizes = np.array([*map(change, op.values.flat)], object)
            Rewriter.replace_op(op, nn.SizesOp(sizes.reshape(op.values.shape), dtype_of(op.result)))
    types = function.body.block.arg_types, terminator.operand_types
    function.function_type = FunctionType.from_lists(*types)


def specialize(program: Program, values: Mapping[str, int]) -> None:
    for condition in program.all_conditions():
        if not may_hold(substitute(condition, values)):
            raise PassFailedException(f"the model needs {spell_condition(condition)}")
    substitute_sizes(program.main, values)
    program.conditions = [substitute(condition, values) for condition in program.conditions]


@dataclass(frozen=True)
class SpecializeSizes(ModulePass):
    """Fix each symbol in `symbols` at its value in `values`."""

    name = "specialize-sizes"

    symbols: tuple[str, ...] = ()
    values: tuple[int, ...] = ()

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        program = Program(op)
        if program.stage != "qnn":
            raise PassFailedException(f"{self.name} works on the qnn stage, not {program.stage}")
        if len(self.symbols) != len(self.values) or not set(self.symbols) <= set(program.symbols):
            raise PassFailedException(
                f"{self.name} needs a value each for some of {program.symbols}"
            )
        specialize(program, dict(zip(self.symbols, self.values, strict=True)))
