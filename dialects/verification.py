"""Verifying a module, with messages that name the op and never print the weights."""

from collections.abc import Iterator
from contextlib import contextmanager
from math import prod
from textwrap import shorten

from xdsl.dialects import arith
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.exceptions import DiagnosticException

from qnnc.dialects.base import require
from qnnc.dialects.program import Program, describe
from qnnc.errors import ModelError, QnncError


def verify(module: ModuleOp) -> None:
    defined: set[SSAValue] = set()
    for op in module.walk():
        try:
            _verify_op(op, defined)
        except DiagnosticException as error:
            raise ModelError(f"{describe(op)}: {brief(error)}") from None
        except (QnncError, MemoryError):
            raise
        except Exception as error:  # some of xDSL's verifiers assert
            raise ModelError(f"{describe(op)} is malformed ({symptom(error)})") from None
        defined.update(op.results)


@contextmanager
def blaming_edits(program: Program) -> Iterator[None]:
    """For lowering a module as it was given.

    Verifying proves all that the passes need of the qnn stage. Of a later one they also take for
    granted the form that the passes before them leave, which an edit can break in countless ways.
    """
    stage = program.stage
    try:
        yield
    except (QnncError, DiagnosticException, MemoryError, OSError):
        raise
    except Exception as error:
        if stage == "qnn":
            raise
        raise ModelError(
            f"the module does not have the form that qnnc gives the {stage} stage; "
            f"was it edited? ({symptom(error)})"
        ) from error


def brief(error: Exception | str) -> str:
    """The message without its notes, where xDSL puts a dump of the whole module."""
    return shorten(str(error)[:2000], 500, placeholder=" ...")


def symptom(error: Exception) -> str:
    """For an error whose message was not written for users."""
    return f"{type(error).__name__}: {brief(error)}".removesuffix(": ")


def _verify_op(op: Operation, defined: set[SSAValue]) -> None:
    # xDSL does not check dominance, and every pass here takes definitions to precede their uses.
    require(
        all(isinstance(value.owner, Block) or value in defined for value in op.operands),
        "an operand is used before it is defined",
    )
    op.verify(verify_nested_ops=False)
    if isinstance(op, arith.ConstantOp) and isinstance(op.value, DenseIntOrFPElementsAttr):
        expected, actual = prod(op.value.get_shape()), len(op.value)
        require(expected == actual, f"{op.result.type} needs {expected} values, not {actual}")
