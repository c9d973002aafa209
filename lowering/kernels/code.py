"""Writing the code of a kernel, for a target."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import Any, TypeGuard, cast

import numpy as np
from xdsl.dialects import arith, func, vector
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr, IntegerAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue
from xdsl.rewriter import InsertPoint, Rewriter

from qnnc.artifact.sizes import Size
from qnnc.codegen.architectures import find_architecture
from qnnc.codegen.targets import GpuTarget, Target
from qnnc.dialects.tensors import dtype_of, element_type, integers, shape_of, vector_type
from qnnc.lowering.ir.expressions import scalar_attribute
from qnnc.lowering.ir.size_values import INDEX
from qnnc.lowering.ir.structured import Index, ScalarCode, Variable


class Code(ScalarCode):
    def __init__(self, entry: Block, target: Target) -> None:
        super().__init__(entry)
        self.target = target
        self.subroutines: dict[str, Callable[[], func.FuncOp]] = {}
        """For each that the code calls, by name, what builds it."""
        self._reciprocals: dict[int, Variable] = {}

    def quotient(self, dividend: Variable, divisor: Index) -> Index:
        """By a symbolic size it is a product, because a short row takes less time than a division.

        With `m = (2^64 - 1) // d`, the high word of `(n + 1) m` is `n // d` whenever `n d < 2^63`.
        """
        if not self._multiplies_for(divisor):
            return super().quotient(dividend, divisor)
        key = arith.MulUIExtendedOp, dividend, divisor
        if key not in self._computed:
            product = arith.MulUIExtendedOp(
                self.value(dividend + 1), self._reciprocal(divisor).value
            )
            self.emit(product)
            self._computed[key] = Variable(self, product.high)
        return self._computed[key]

    def remainder(self, dividend: Variable, divisor: Index) -> Index:
        if not self._multiplies_for(divisor):
            return super().remainder(dividend, divisor)
        return dividend - dividend // divisor * divisor

    def _multiplies_for(self, divisor: Index) -> TypeGuard[Size]:
        is_wide = find_architecture(self.target.architecture).pointer_bytes == 8
        return isinstance(divisor, Size) and is_wide and not isinstance(self.target, GpuTarget)

    def _reciprocal(self, size: int) -> Variable:
        if size not in self._reciprocals:
            one, top = (arith.ConstantOp(IntegerAttr(each, INDEX)) for each in (1, -1))
            divisor = arith.MaxUIOp(value := self.value(size), one)  # an empty border has no tasks
            ops = [one, top, divisor, arith.DivUIOp(top, divisor)]
            Rewriter.insert_op(ops, InsertPoint.after(cast(Operation, value.owner)))
            self._reciprocals[size] = Variable(self, ops[-1].results[0])
        return self._reciprocals[size]

    def splat(self, scalar: Any, lanes: int) -> SSAValue:
        """A constant vector, from an integer or float attribute."""
        return self.constant(_splat(scalar, lanes))

    def zeros_like(self, value: SSAValue) -> SSAValue:
        return self.splat(scalar_attribute(np.zeros((), dtype_of(value))), shape_of(value)[0])

    def shuffle(self, first: SSAValue, second: SSAValue, lanes: Sequence[int]) -> SSAValue:
        """Those lanes of two equally long vectors, laid end to end."""
        return self.make(_shuffle, first, second, tuple(lanes))


@lru_cache(maxsize=1024)
def _splat(scalar: Any, lanes: int) -> Attribute:
    return DenseIntOrFPElementsAttr.from_list(vector_type(scalar.type, lanes), [scalar.value.data])


def _shuffle(first: SSAValue, second: SSAValue, lanes: Sequence[int]) -> Operation:
    type = vector_type(element_type(dtype_of(first)), len(lanes))
    return vector.ShuffleOp(first, second, integers(lanes), result_type=type)
