"""Giving values to a module's symbolic sizes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache

from xdsl.context import Context
from xdsl.dialects import func
from xdsl.dialects.builtin import FunctionType, ModuleOp
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import may_hold, spell_condition, substitute
from qnnc.dialects.program import Program
from qnnc.dialects.scopes import change_sizes_of, retype, steps_in


def substitute_sizes(function: func.FuncOp, values: Mapping[str, int]) -> None:
    change_sizes(function, lambda size: substitute(size, values))


def change_sizes(function: func.FuncOp, change: Callable[[int], int]) -> None:
    change, body = cache(change), function.body.block
    for argument in body.args:
        retype(argument, change)
    for op in steps_in(body):
        change_sizes_of(op, change)
    assert body.last_op is not None
    function.function_type = FunctionType.from_lists(body.arg_types, body.last_op.operand_types)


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
