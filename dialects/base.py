"""What every `nn` and `qnn` op shares: one result, whose shape follows from the operands."""

from abc import ABCMeta, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache
from itertools import zip_longest
from math import prod
from typing import Any

from numpy.typing import DTypeLike
from xdsl.dialects.builtin import ArrayAttr, DenseArrayBase, StringAttr, TensorType
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import IRDLOperation, result_def, traits_def
from xdsl.rewriter import Rewriter
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from qnnc.artifact.sizes import (
    SizeNeeded,
    always_holds,
    is_fixed,
    may_be_empty,
    may_hold,
    parse_size,
    symbols_of,
)
from qnnc.dialects.shortcuts import initialize
from qnnc.dialects.tensors import (
    TENSOR_DTYPES,
    DType,
    Shape,
    dtype_of,
    integers,
    shape_of,
    spell,
    tensor_type,
)

TYPES = " attr-dict `:` functional-type(operands, results)"
"""How each op's assembly format ends."""

NODE = "node"
"""The attribute that holds the name of the ONNX node that an op came from."""
MAX_ELEMENTS = 2**31 - 1
MAX_RANK = 32


class _OpClass(ABCMeta):
    # Rewrites ask mostly what kind an op is. ABCMeta answers five times slower than `type` does,
    # for the sake of registered subclasses, and ops have none.
    __instancecheck__ = type.__instancecheck__


class TensorOp(IRDLOperation, metaclass=_OpClass):
    """A pure function of tensors. Its constructor infers the result's shape, and verifies."""

    result = result_def(TensorType)
    traits = traits_def(Pure())

    def __init__(
        self,
        operands: Sequence[SSAValue | Sequence[SSAValue] | None],
        dtype: DTypeLike,
        stated_shape: Sequence[int] = (),
        /,
        **properties: Attribute | None,
    ) -> None:
        """`stated_shape` is for ops that take their symbolic sizes from their result's type."""
        type = tensor_type(() if is_fixed(*stated_shape) and operands else stated_shape, dtype)
        # IRDL's constructor would take as long as all the rest, to check how operands are grouped.
        stated = {name: value for name, value in properties.items() if value is not None}
        initialize(self, [each for group in operands for each in _values_in(group)], [type], stated)
        try:
            inferred = tensor_type(self.infer_shape(), dtype)
            check_tensor_type(inferred)
        except VerifyException as error:
            self.drop_all_references()
            raise VerifyException(f"{self.name}: {error}") from None
        except SizeNeeded:
            self.drop_all_references()
            raise
        if inferred is not type:
            Rewriter.replace_value_with_new_type(self.result, inferred)

    @abstractmethod
    def infer_shape(self) -> Shape:
        """Check the operands and properties, and return the shape that the result must have."""

    def conditions(self) -> list[int]:
        """Sizes that must not be negative, which only a run can check if they are symbolic."""
        return []

    def change_sizes(self, change: Callable[[int], int]) -> None:
        """Of those in its properties. Its result has its new type already."""

    def verify_(self) -> None:
        for type in (*self.operand_types, self.result.type):
            check_tensor_type(type)
        expected, actual = self.infer_shape(), shape_of(self.result)
        require(expected == actual, f"the result must have shape {expected}, not {actual}")


def _values_in(group: SSAValue | Sequence[SSAValue] | None) -> Sequence[SSAValue]:
    return [group] if isinstance(group, SSAValue) else group or []


def require(condition: object, message: str) -> None:
    if not condition:
        raise VerifyException(message)


@lru_cache(maxsize=1024)
def check_tensor_type(type: Attribute) -> None:
    # Printing a type is slow, so these messages are made only when they are needed.
    if not isinstance(type, TensorType):
        raise VerifyException(f"expected a tensor, not {type}")
    shape = shape_of(type)
    require(all(may_hold(size - 1) for size in shape), f"sizes must be positive, not {shape}")
    check_rank_limit(shape)
    if not may_hold(MAX_ELEMENTS - prod(shape)):
        raise VerifyException(f"{type} has more than {MAX_ELEMENTS} elements")
    if dtype_of(type) not in TENSOR_DTYPES:
        raise VerifyException(f"{type} must hold one of {spell(TENSOR_DTYPES)}")


def check_rank_limit(shape: Sequence[int]) -> None:
    require(len(shape) <= MAX_RANK, f"a tensor has at most {MAX_RANK} axes, not {len(shape)}")


def check_dtype(role: str, value: SSAValue, allowed: Sequence[DType]) -> None:
    if (actual := dtype_of(value)) not in allowed:
        choice = "one of " if len(allowed) > 1 else ""
        raise VerifyException(f"{role} must hold {choice}{spell(allowed)}, not {spell([actual])}")


def check_rank(role: str, value: SSAValue, rank: int, layout: str) -> Shape:
    shape = shape_of(value)
    require(len(shape) == rank, f"{role} must have rank {rank} ({layout}), not shape {shape}")
    return shape


def check_axis(axis: int, shape: Shape) -> int:
    """Return `axis` counted from the front."""
    require(-len(shape) <= axis < len(shape), f"axis {axis} is out of range for shape {shape}")
    return axis % len(shape)


class SizesDiffer(SizeNeeded):
    """Two sizes must be equal, and only the inputs can tell whether they are."""

    pair: tuple[int, int]
    are_broadcast: bool
    """Then either may be 1 instead."""

    @staticmethod
    def between(first: int, second: int, are_broadcast: bool = False) -> "SizesDiffer":
        message = f"the sizes {first} and {second} must agree, which only their values can tell"
        error = SizesDiffer(message, symbols_of(first, second))
        error.pair, error.are_broadcast = (first, second), are_broadcast
        return error


def require_equal(first: int, second: int, message: str) -> None:
    if first != second:
        require(not is_fixed(first, second), message)
        raise SizesDiffer.between(first, second)


def broadcast_shapes(lhs: Shape, rhs: Shape) -> Shape:
    pairs = list(zip_longest(lhs[::-1], rhs[::-1], fillvalue=1))[::-1]
    for pair in pairs:
        if 1 not in pair and pair[0] != pair[1]:
            require(not is_fixed(*pair), f"shapes {lhs} and {rhs} do not broadcast")
            raise SizesDiffer.between(*pair, are_broadcast=True)
    return tuple(theirs if ours == 1 else ours for ours, theirs in pairs)


def stated_sizes(sizes: Sequence[int]) -> DenseArrayBase[Any]:
    """A property that repeats the result's shape. It has -1 for each symbolic size."""
    return integers([size if is_fixed(size) else -1 for size in sizes])


def read_stated_sizes(stated: DenseArrayBase[Any], result: SSAValue) -> Shape:
    symbolic = {axis: size for axis, size in enumerate(shape_of(result)) if not is_fixed(size)}
    return tuple(
        symbolic.get(axis, size) if size == -1 else size
        for axis, size in enumerate(map(int, stated.get_values()))
    )


def listed_sizes(sizes: Sequence[int]) -> dict[str, Attribute]:
    """The property `where`, which says what each -1 of `stated_sizes` stands for."""
    symbolic = ArrayAttr(StringAttr(str(each)) for each in sizes if not is_fixed(each))
    return {"where": symbolic} if symbolic else {}


def read_listed_sizes(stated: Sequence[Any], where: ArrayAttr[StringAttr] | None) -> Shape:
    symbolic = (parse_size(each.data) for each in where or ())
    sizes = tuple(next(symbolic, each) if each == -1 else each for each in stated)
    require(next(symbolic, None) is None, "where must have a size for each -1, and no more")
    return sizes


def unless_empty(condition: int, shape: Shape) -> int:
    """A condition that matters only if a tensor has elements. It must not fall below -1."""
    if always_holds(condition) or not may_be_empty(shape):
        return condition
    return (condition + 1) * MAX_ELEMENTS - prod(shape)


def check_axes(axes: Sequence[int], shape: Shape) -> Shape:
    """Return `axes` counted from the front, in ascending order."""
    checked = sorted(check_axis(axis, shape) for axis in axes)
    require(len(set(checked)) == len(checked), f"axes {list(axes)} repeat one")
    return tuple(checked)


def with_extent(shape: Shape, axis: int, extent: int) -> Shape:
    return (*shape[:axis], extent, *shape[axis + 1 :])
