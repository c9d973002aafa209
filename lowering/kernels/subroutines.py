"""Code that many kernels call, so that it is compiled once."""

from collections.abc import Callable, Sequence

from xdsl.dialects import func, memref
from xdsl.dialects.builtin import DYNAMIC_INDEX, MemRefType, UnitAttr
from xdsl.ir import Block, Region, SSAValue

from qnnc.dialects.tensors import dtype_of, element_type
from qnnc.lowering.ir.structured import Index, Variable
from qnnc.lowering.kernels.code import Code

SUBROUTINE = "qnnc.subroutine"
"""Marks a function that kernels call, and that the plan does not launch."""

Body = Callable[[Code, Sequence[SSAValue], Sequence[Index]], None]


def call(
    code: Code, name: str, body: Body, buffers: Sequence[SSAValue], indices: Sequence[Index]
) -> None:
    """Calls of one name must have the same body. The buffers may not overlap."""

    def of_any_length(buffer: SSAValue) -> SSAValue:
        type = MemRefType(element_type(dtype_of(buffer)), [DYNAMIC_INDEX])
        return code.emit(memref.CastOp.get(buffer, type))

    arguments = [*map(of_any_length, buffers), *map(code.value, indices)]
    code.emit(func.CallOp(name, arguments, []))
    types = [each.type for each in arguments]

    def define() -> func.FuncOp:
        entry = Block(arg_types=types)
        own, given = Code(entry, code.target), entry.args
        body(own, given[: len(buffers)], [Variable(own, each) for each in given[len(buffers) :]])
        own.emit(func.ReturnOp())
        function = func.FuncOp(name, (types, []), Region(entry), "private")
        function.attributes[SUBROUTINE] = UnitAttr()
        return function

    code.subroutines[name] = define
