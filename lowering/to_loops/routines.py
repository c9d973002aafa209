"""Writing the body of each routine."""

from collections.abc import Callable, Sequence

from xdsl.dialects import func
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.lowering.routines import Routine
from qnnc.lowering.to_loops.code import Code, Index
from qnnc.lowering.to_loops.suppression import emit_list_kept, emit_suppress
from qnnc.lowering.to_loops.top_k import emit_top_k

_BODIES: dict[str, Callable[[Code, Routine, Sequence[SSAValue], Index], int]] = {
    "top_k": emit_top_k,
    "suppress": emit_suppress,
    "list_kept": emit_list_kept,
}


def emit_routine(
    code: Code, function: func.FuncOp, buffers: Sequence[SSAValue], task: Index
) -> int:
    """Returns how many tasks it has."""
    routine = Routine.of(function)
    if routine.name not in _BODIES:
        raise PassFailedException(f"there is no routine named {routine.name!r}")
    return _BODIES[routine.name](code, routine, buffers[-len(routine.tensors) :], task)
