"""Kernels whose loops depend on the data, which no `linalg.generic` can say.

At the linalg stage, a routine is a declared function whose `routine` attribute names it.
`tile-to-loops` writes its body. A result that nothing reads is its scratch memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from xdsl.dialects import func
from xdsl.dialects.builtin import FunctionType, StringAttr
from xdsl.ir import Attribute
from xdsl.utils.exceptions import PassFailedException

from qnnc.dialects.tensors import DType, Shape, tensor_type

ROUTINE = "routine"
TENSORS = "tensors"
"""The attribute that holds a routine's own type, which flat buffers no longer tell."""

NO_CANDIDATE = np.iinfo(np.int32).min
"""The key of a box that its score rules out."""
BOX_LANES = 8
"""How many kept boxes a candidate is compared with at once."""

Types = tuple[Attribute, ...]


@dataclass(frozen=True)
class Routine:
    name: str
    inputs: Types
    results: Types

    @staticmethod
    def top_k(rows: int, size: int, k: int, dtype: DType) -> "Routine":
        """From rows of signed keys to the indices of the largest, and then those keys."""
        results = tensor_type((rows, k), np.int64), tensor_type((rows, k), dtype)
        return Routine("top_k", (tensor_type((rows, size), dtype),), results)

    @staticmethod
    def suppress(shape: Shape, capacity: int) -> "Routine":
        """From keys, boxes, a limit and a threshold to the boxes that each class keeps, and how
        many they are. The rest is scratch: a heap's keys and indices, and the kept corners.
        """
        images, classes, size = shape
        inputs = (
            tensor_type(shape, np.int32),
            tensor_type((images, size, 4), np.float32),
            tensor_type((), np.int64),
            tensor_type((), np.float32),
        )
        results = (
            tensor_type((images, classes, capacity), np.int64),
            tensor_type((images, classes), np.int64),
            tensor_type(shape, np.int32),
            tensor_type(shape, np.int64),
            tensor_type((images, classes, 4, capacity + BOX_LANES), np.float32),
        )
        return Routine("suppress", inputs, results)

    @staticmethod
    def list_kept(images: int, classes: int, capacity: int) -> "Routine":
        """From the first two results of `suppress` to those of `nn.non_max_suppression`."""
        shapes = [(images, classes, capacity), (images, classes), (images * classes * capacity, 3)]
        *inputs, selected = (tensor_type(shape, np.int64) for shape in shapes)
        return Routine("list_kept", tuple(inputs), (selected, tensor_type((), np.int64)))

    @staticmethod
    def of(function: func.FuncOp) -> "Routine":
        name, type = function.attributes.get(ROUTINE), function.attributes.get(TENSORS)
        if not isinstance(name, StringAttr) or not isinstance(type, FunctionType):
            raise PassFailedException(
                f"@{function.sym_name.data} has no body, so it needs {ROUTINE} and {TENSORS}"
            )
        return Routine(name.data, type.inputs.data, type.outputs.data)

    @property
    def tensors(self) -> Types:
        return (*self.inputs, *self.results)

    def declare(self, symbol: str, sizes: Sequence[Attribute]) -> func.FuncOp:
        """`sizes` has the type of the vector of sizes, if the model has one."""
        function = func.FuncOp.external(symbol, [*sizes, *self.inputs], self.results)
        function.attributes[ROUTINE] = StringAttr(self.name)
        function.attributes[TENSORS] = FunctionType.from_lists(self.inputs, self.results)
        return function
