"""What a pass checks about the module that it is given."""

from collections import defaultdict

from xdsl.dialects import func
from xdsl.passes import ModulePass
from xdsl.utils.exceptions import PassFailedException

from qnnc.codegen.targets import HOST, GpuTarget, Target, find_target
from qnnc.dialects.program import Program, Stage
from qnnc.dialects.shortcuts import nested_ops
from qnnc.errors import TargetError


def require_stage(program: Program, stage: Stage, needed_by: ModulePass) -> None:
    if program.stage != stage:
        raise PassFailedException(
            f"{needed_by.name} works on the {stage} stage, "
            f"but the module is at the {program.stage} stage"
        )


def require_tensors(program: Program, needed_by: ModulePass) -> None:
    require_stage(program, "linalg", needed_by)
    if not program.is_on_tensors:
        raise PassFailedException(
            f"{needed_by.name} needs tensors; run it before bufferize-to-arena"
        )


def require_buffers(program: Program, needed_by: ModulePass) -> None:
    require_stage(program, "linalg", needed_by)
    if program.is_on_tensors:
        raise PassFailedException(f"{needed_by.name} needs buffers; run bufferize-to-arena first")


def require_tasks(program: Program, needed_by: ModulePass) -> None:
    require_buffers(program, needed_by)
    if calls_by_kernel(program.main):
        raise PassFailedException(f"{needed_by.name} needs tasks; run form-tasks first")


def calls_by_kernel(function: func.FuncOp) -> defaultdict[str, list[func.CallOp]]:
    """Those inside loops and conditions too."""
    calls = defaultdict[str, list[func.CallOp]](list)
    for op in nested_ops(function):
        if type(op) is func.CallOp:
            calls[op.callee.string_value()].append(op)
    return calls


def choose_target(program: Program, name: str | None) -> Target:
    """The named target, else the module's own, else the host. They must not disagree."""
    target = find_target(name or program.target or HOST)
    if program.target not in (None, target.name):
        raise TargetError(
            f"this module is already lowered for {program.target}, and cannot become "
            f"{target.name}; start again from the qnn stage"
        )
    return target


def commit_to_target(program: Program, name: str | None = None) -> Target:
    target = choose_target(program, name)
    program.target = target.name
    return target


def commit_to_gpu(program: Program, needed_by: ModulePass, name: str | None = None) -> GpuTarget:
    if not isinstance(target := commit_to_target(program, name), GpuTarget):
        raise PassFailedException(f"{needed_by.name} needs a GPU target, not {target.name}")
    return target
