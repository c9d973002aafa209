"""A check of a steered `main`: a `cf.assert` whose message starts with the number of its fault."""

from xdsl.dialects import cf
from xdsl.ir import SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.steering import FIRST_CHECK, NEEDS_ROOM, Steering


def check_op(holds: SSAValue, fault: int, text: str) -> cf.AssertOp:
    return cf.AssertOp(holds, f"{fault}: {text}")


def fault_of(check: cf.AssertOp, steering: Steering | None) -> int:
    if steering is None:
        raise PassFailedException("cf.assert needs a module that has qnnc.checks")
    number, end = check.msg.data.partition(":")[0], FIRST_CHECK + len(steering.checks)
    if not (number.isdecimal() and len(number) < 10 and NEEDS_ROOM <= int(number) < end):
        raise PassFailedException(
            f"the message of a cf.assert must start with its fault, from {NEEDS_ROOM} to {end - 1}"
        )
    return int(number)
