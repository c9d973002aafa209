"""Tables that follow from the sizes, written once with NumPy's syntax.

With fixed sizes a formula is computed here and now. With symbolic ones it becomes ops, which take
the same steps, and so give the same bits.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import DTypeLike
from xdsl.ir import SSAValue

from qnnc.artifact.sizes import is_fixed, whole_range
from qnnc.dialects import nn
from qnnc.dialects.tensors import dtype_of, shape_of
from qnnc.frontend.emit.emitter import Emitter
from qnnc.frontend.emit.float64_functions import apply

_BINARY: dict[np.ufunc, type[nn.BinaryOp]] = {
    np.add: nn.AddOp,
    np.subtract: nn.SubtractOp,
    np.multiply: nn.MulOp,
    np.divide: nn.DivideOp,
    np.floor_divide: nn.DivideOp,  # of integers that are not negative
    np.maximum: nn.MaximumOp,
    np.minimum: nn.MinimumOp,
    np.less: nn.LessOp,
    np.equal: nn.EqualOp,
}


@dataclass(frozen=True, eq=False)
class Computed(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands for an array that each run computes."""

    emitter: Emitter
    value: SSAValue

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **_: Any) -> Any:
        if ufunc is np.greater:
            return np.less(*operands[::-1])
        if ufunc is np.negative:
            return self * -1
        if ufunc is np.ceil:
            return -np.floor(-self)
        if ufunc is np.absolute:
            return self.clip(-self)
        if ufunc is np.floor:
            return self._of(apply(self.emitter, nn.FloorOp, self.value))
        return self._of(self.emitter.binary(_BINARY[ufunc], *map(value_of, operands)))

    def __array_function__(self, function: Any, types: Any, operands: Any, _: Any) -> Any:
        assert function is np.where
        return self._of(self.emitter.select(*map(value_of, operands)))

    def astype(self, dtype: DTypeLike) -> "Computed":
        return self._of(self.emitter.cast(self.value, np.dtype(dtype)))

    def clip(self, low: Any, high: Any = None) -> Any:
        raised = self.__array_ufunc__(np.maximum, "__call__", self, low)
        return raised if high is None else np.minimum(raised, high)

    def reshape(self, *shape: int) -> "Computed":
        return self._of(self.emitter.reshape(self.value, shape))

    def sum(self, axis: int) -> "Computed":
        """It keeps the axis, with size 1."""
        return self._of(self.emitter.emit(nn.ReduceSumOp(self.value, [axis])))

    def __iter__(self) -> Iterator["Computed"]:
        rows, columns = shape_of(self.value)
        for row in range(rows):
            taken = nn.SliceOp(self.value, [range(row, row + 1), whole_range(columns)])
            yield self._of(self.emitter.emit(taken)).reshape(columns)

    @property
    def dtype(self) -> np.dtype[Any]:
        return dtype_of(self.value)

    def _of(self, value: SSAValue) -> "Computed":
        return Computed(self.emitter, value)


def value_of(table: Any) -> Any:
    """As an operand of an `Emitter`."""
    return table.value if isinstance(table, Computed) else table


def positions(emitter: Emitter, count: int, dtype: DTypeLike, *others: int) -> Any:
    """`np.arange(count)`, for a formula that also has those other sizes."""
    if is_fixed(count, *others):
        return np.arange(count, dtype=dtype)
    return Computed(emitter, emitter.count(0, count, dtype=np.dtype(np.int32))).astype(dtype)


def number(like: Any, size: int) -> Any:
    """A size, as it can be combined with the table `like`."""
    return size if is_fixed(size) else Computed(like.emitter, like.emitter.scalar(size, like.dtype))
