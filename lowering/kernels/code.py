"""Writing the code of a kernel, for a target."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from xdsl.dialects import vector
from xdsl.dialects.builtin import DenseIntOrFPElementsAttr
from xdsl.ir import Attribute, Block, Operation, SSAValue

from qnnc.codegen.targets import Target
from qnnc.dialects.tensors import dtype_of, element_type, integers, shape_of, vector_type
from qnnc.lowering.ir.expressions import scalar_attribute
from qnnc.lowering.ir.structured import ScalarCode


class Code(ScalarCode):
    def __init__(self, entry: Block, target: Target) -> None:
        super().__init__(entry)
        self.target = target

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
