"""Kernels whose loops depend on the data, which no `linalg.generic` can say.

A routine is a function on flat tensors, whose body is an `scf.parallel` over its tasks in scalar
`memref` code. A result that nothing reads is its scratch memory.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from math import prod
from typing import ClassVar

from numpy.typing import DTypeLike
from xdsl.builder import Builder
from xdsl.dialects import bufferization, func, scf
from xdsl.dialects.builtin import MemRefType, UnitAttr
from xdsl.ir import Attribute, Block, Region, SSAValue
from xdsl.rewriter import InsertPoint

from qnnc.dialects.tensors import Shape, element_type, tensor_type, with_gaps
from qnnc.lowering.ir.generics import blank
from qnnc.lowering.ir.scalars import Row
from qnnc.lowering.ir.structured import Index, ScalarCode

Tensors = Sequence[tuple[Shape, DTypeLike]]


class Routine(ABC):
    """Equal routines share a function."""

    NAME: ClassVar[str]

    @property
    @abstractmethod
    def inputs(self) -> Tensors: ...

    @property
    @abstractmethod
    def results(self) -> Tensors: ...

    @property
    @abstractmethod
    def tasks(self) -> int: ...

    @abstractmethod
    def emit_task(self, code: ScalarCode, task: Index, buffers: Sequence[Row]) -> None:
        """The buffers are the inputs, and then the results."""

    def function(self, symbol: str, sizes: Sequence[Attribute]) -> func.FuncOp:
        """`sizes` has the type of the vector of sizes, if the model has one."""
        inputs, results = (
            [tensor_type([prod(shape)], dtype) for shape, dtype in each]
            for each in (self.inputs, self.results)
        )
        body = Block(arg_types=[*sizes, *inputs])
        code, builder = ScalarCode(body), Builder(InsertPoint.at_end(body))
        read = [
            code.emit(_to_buffer(argument, prod(shape), dtype))
            for argument, (shape, dtype) in zip(body.args[len(sizes) :], self.inputs, strict=True)
        ]
        written = [
            blank(builder, (prod(shape),), element_type(dtype), as_buffer=True)
            for shape, dtype in self.results
        ]
        with code.tasks(self.tasks) as task:
            self.emit_task(code, task, [Row(code, each) for each in (*read, *written)])
        tensors = [code.emit(_to_tensor(*pair)) for pair in zip(written, results, strict=True)]
        code.emit(func.ReturnOp(*tensors))
        return func.FuncOp(symbol, (body.arg_types, results), Region(body), "private")


def is_routine(function: func.FuncOp) -> bool:
    return any(isinstance(op, scf.ParallelOp) for op in function.body.ops)


def _to_buffer(tensor: SSAValue, count: int, dtype: DTypeLike) -> bufferization.ToBufferOp:
    type = MemRefType(element_type(dtype), with_gaps([count]))
    return bufferization.ToBufferOp.create(operands=[tensor], result_types=[type])


def _to_tensor(buffer: SSAValue, type: Attribute) -> bufferization.ToTensorOp:
    """Nothing else has the buffer, which is what `restrict` promises."""
    properties: dict[str, Attribute] = {"restrict": UnitAttr()}
    return bufferization.ToTensorOp.create(
        operands=[buffer], result_types=[type], properties=properties
    )
