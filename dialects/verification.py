"""Verifying a module, with messages that name the op and never print the weights."""

from math import prod
from textwrap import shorten

from xdsl.dialects import arith
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, ModuleOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.exceptions import DiagnosticException

from qnnc.dialects.base import require
from qnnc.dialects.program import describe
from qnnc.errors import ModelError


def verify(module: ModuleOp) -> None:
    defined: set[SSAValue] = set()
    for op in module.walk():
        try:
            _verify_op(op, defined)
        except DiagnosticException as error:
            raise ModelError(f"{describe(op)}: {brief(error)}") from None
        defined.update(op.results)


def brief(error: Exception | str) -> str:
    """The message without its notes, where xDSL puts a dump of the whole module."""
    return shorten(str(error)[:2000], 500, placeholder=" ...")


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
