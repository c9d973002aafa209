"""What a converter of any format asks of its node: its inputs, as tensors or as sizes."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from math import prod
from typing import Self

import numpy as np
from xdsl.builder import Builder
from xdsl.ir import Block, SSAValue
from xdsl.rewriter import InsertPoint
from xdsl.utils.exceptions import VerifyException

from qnnc.artifact.sizes import Size, SizeNeeded, always_holds, is_fixed, may_hold
from qnnc.dialects import nn
from qnnc.dialects.base import MAX_RANK
from qnnc.dialects.tensors import FLOAT32, FLOAT64, Array, DType, Shape, dtype_of, shape_of
from qnnc.dialects.verification import brief
from qnnc.errors import ModelError, UnsupportedError
from qnnc.frontend.emit.emitter import Emitter
from qnnc.frontend.emit.lazy_constants import (
    Value,
    dtype_of_value,
    empty,
    is_empty,
    known,
    shape_of_value,
    symbols_behind,
)
from qnnc.frontend.emit.scope import Scope
from qnnc.frontend.emit.traced_integers import Element, trace
from qnnc.transforms.size_arithmetic import sizes_in

_INT64 = np.dtype(np.int64)


class ConstantNeeded(UnsupportedError):
    """An input that must be known at compile time is not."""


@dataclass(frozen=True, kw_only=True)
class BaseNode(Emitter, ABC):
    op_type: str
    scope: Scope

    @abstractmethod
    def value(self, index: int) -> Value:
        """An input, which must be there."""

    def inside(self, block: Block, *step: Size) -> Self:
        """The node as it emits into a branch, or into the body of a loop with that index."""
        scope = self.scope.nested(*step)
        return replace(self, builder=Builder(InsertPoint.at_end(block)), scope=scope)

    def shape(self, index: int) -> Shape:
        return shape_of_value(self.value(index))

    def dtype(self, index: int) -> DType:
        return dtype_of_value(self.value(index))

    def input(self, index: int) -> SSAValue:
        return self.materialize(self.value(index))

    def floats(self, index: int) -> SSAValue:
        """An input of an op that qnnc computes in float32 alone."""
        input = self.input(index)
        if dtype_of(input) != FLOAT32:
            raise UnsupportedError(
                f"only float32 and float16 are supported, but input {index} is {dtype_of(input)}"
            )
        return input

    def reals(self, index: int) -> SSAValue:
        """An input of an op that takes float32 or float64."""
        return self.input(index) if self.dtype(index) == FLOAT64 else self.floats(index)

    def constant(self, index: int, role: str) -> Array:
        array = known(self.value(index))
        if array is None and (symbols := symbols_behind(self.value(index))):
            raise SizeNeeded(f"its {role} must be known to compile", symbols)
        if array is None:
            raise ConstantNeeded(f"its {role} must be a constant")
        return array

    def constant_ints(self, index: int, role: str) -> list[int]:
        array = self.constant(index, role)
        if array.dtype.kind not in "iu":
            raise ModelError(f"its {role} must hold integers, not {array.dtype}")
        return array.ravel().tolist()

    def constant_int(self, index: int, role: str) -> int:
        values = self.constant_ints(index, role)
        if len(values) != 1:
            raise ModelError(f"its {role} must be one integer, not {len(values)}")
        return values[0]

    def sizes(self, index: int, role: str) -> list[int]:
        """Integers that may be symbolic. The run decides any that come from the data."""
        return [
            each if not isinstance(each, Element) else self.decide(self.number(each), key=each.key)
            for each in self.traced(index, role)
        ]

    def positive_size(self, index: int, role: str) -> int:
        """One integer, which may be symbolic."""
        sizes = self.sizes(index, role)
        if len(sizes) != 1 or not may_hold(sizes[0] - 1):
            raise ModelError(f"its {role} must be one positive integer, not {sizes}")
        self.assume(sizes[0] - 1)
        return sizes[0]

    def traced(self, index: int, role: str) -> list[int | Element]:
        """Integers that may be symbolic, or come from the data."""
        value = self.value(index)
        if not isinstance(value, SSAValue) or known(value) is not None:
            return [*self.constant_ints(index, role)]
        if isinstance(value.owner, nn.SizesOp):
            return value.owner.values.ravel().tolist()
        if dtype_of(value).kind != "i":
            raise ModelError(f"its {role} must hold integers, not {dtype_of(value)}")
        if int(prod(shape_of(value))) > 2 * MAX_RANK:
            raise ModelError(f"its {role} must be short, not of shape {shape_of(value)}")
        return trace(value, self.scope.decided)

    def number(self, number: int | Element) -> SSAValue:
        """As an int64 scalar."""
        if not isinstance(number, Element):
            return self.scalar(number, _INT64)
        tensor, position = number.key
        taken = nn.SliceOp(self.reshape(tensor, [-1]), [range(position, position + 1)])
        return self.cast(self.reshape(self.emit(taken), ()), _INT64)

    def decide(self, scalar: SSAValue, at_most: int | None = None, key: Hashable = None) -> int:
        """An int64 as a size. The run fails if it is negative. Equal keys give one size."""
        if (folded := sizes_in(scalar)) is not None:
            return folded.item()
        if (key := key or (scalar, 0)) not in self.scope.decided:
            size = self.scope.new_symbol(self.op_type.rpartition(".")[2].lower())
            self.label(self.builder.insert(nn.DecideSizeOp(str(size), scalar, at_most)))
            self.scope.decided[key], self.scope.sources[str(size)] = size, scalar
        return self.scope.decided[key]

    def maybe_empty(self, value: Value) -> SSAValue:
        """As `materialize`. No type has a fixed size of 0, so the run decides one."""
        if not is_empty(value):
            return self.materialize(value)
        return self._without_elements(shape_of_value(value), dtype_of_value(value))

    def empty(self, shape: Sequence[int], dtype: DType) -> Value:
        """One of its sizes is 0, and the others may be symbolic."""
        return empty(shape, dtype) if is_fixed(*shape) else self._without_elements(shape, dtype)

    def _without_elements(self, shape: Sequence[int], dtype: DType) -> SSAValue:
        zero = self.scope.new_symbol("empty")
        self.builder.insert(nn.DecideSizeOp(str(zero), self.scalar(0, _INT64), 0))
        return self.emit(nn.BroadcastOp(self.scalar(0, dtype), [size or zero for size in shape]))

    def assume(self, condition: int) -> None:
        """Compile only for the sizes at which `condition` is not negative."""
        if not may_hold(condition):
            raise SizeNeeded.of(condition)
        if self.scope.assumptions is not None and not self.scope.decides(condition):
            self.scope.assumptions.append(condition)
        elif not always_holds(condition):
            self.label(self.builder.insert(nn.RequireOp(condition)))


@contextmanager
def blaming(culprit: str) -> Iterator[None]:
    try:
        yield
    except SizeNeeded as error:
        error.blame(culprit)
        raise
    except (ModelError, VerifyException) as error:
        kind = type(error) if isinstance(error, ModelError) else ModelError
        raise kind(f"{culprit}: {brief(error)}") from None
    except MemoryError:
        raise ModelError(f"{culprit}: out of memory") from None
