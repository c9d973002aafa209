"""Ops that move elements of any type without changing them."""

from collections.abc import Callable, Sequence
from math import prod

from xdsl.dialects.builtin import (
    I64,
    ArrayAttr,
    DenseArrayBase,
    IntegerAttr,
    StringAttr,
    TensorType,
    i64,
)
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def

from qnnc.artifact.sizes import count_of, is_fixed, may_be_0, may_hold, sized_range
from qnnc.dialects.base import (
    TYPES,
    TensorOp,
    broadcast_shapes,
    check_axis,
    check_dtype,
    listed_sizes,
    read_listed_sizes,
    read_stated_sizes,
    require,
    stated_sizes,
    unless_empty,
)
from qnnc.dialects.tensors import INTEGERS, Shape, constant_value, dtype_of, integers, shape_of


@irdl_op_definition
class ReshapeOp(TensorOp):
    """The same elements in the same row-major order."""

    name = "nn.reshape"

    input = operand_def(TensorType)
    shape = prop_def(DenseArrayBase[I64])

    assembly_format = "$input `to` $shape" + TYPES

    def __init__(self, input: SSAValue, shape: Sequence[int]) -> None:
        """One size may be -1, for whatever is left."""
        if list(shape).count(-1) == 1 and may_hold((others := -prod(shape)) - 1):
            left, remainder = divmod(prod(shape_of(input)), others)
            shape = [left if size == -1 and not remainder else size for size in shape]
        super().__init__([input], dtype_of(input), shape, shape=stated_sizes(shape))

    def change_sizes(self, change: Callable[[int], int]) -> None:
        self.shape = stated_sizes(shape_of(self.result))

    def infer_shape(self) -> Shape:
        check_dtype("result", self.result, [dtype_of(self.input)])
        old, new = shape_of(self.input), read_stated_sizes(self.shape, self.result)
        require(
            prod(old) == prod(new),
            f"shape {old} has {prod(old)} elements, and cannot become {new}",
        )
        return new


@irdl_op_definition
class TransposeOp(TensorOp):
    """Axis `i` of the result is axis `permutation[i]` of the input."""

    name = "nn.transpose"

    input = operand_def(TensorType)
    permutation = prop_def(DenseArrayBase[I64])

    assembly_format = "$input `by` $permutation" + TYPES

    def __init__(self, input: SSAValue, permutation: Sequence[int]) -> None:
        super().__init__([input], dtype_of(input), permutation=integers(permutation))

    def infer_shape(self) -> Shape:
        check_dtype("result", self.result, [dtype_of(self.input)])
        shape, permutation = shape_of(self.input), self.permutation.get_values()
        require(
            sorted(permutation) == list(range(len(shape))),
            f"{list(permutation)} is not a permutation of the axes of shape {shape}",
        )
        return tuple(shape[axis] for axis in permutation)


@irdl_op_definition
class BroadcastOp(TensorOp):
    """Repeats the input to fill `shape`, as NumPy does."""

    name = "nn.broadcast"

    input = operand_def(TensorType)
    shape = prop_def(DenseArrayBase[I64])

    assembly_format = "$input `to` $shape" + TYPES

    def __init__(self, input: SSAValue, shape: Sequence[int]) -> None:
        super().__init__([input], dtype_of(input), shape, shape=stated_sizes(shape))

    def change_sizes(self, change: Callable[[int], int]) -> None:
        self.shape = stated_sizes(shape_of(self.result))

    def infer_shape(self) -> Shape:
        check_dtype("result", self.result, [dtype_of(self.input)])
        old, new = shape_of(self.input), read_stated_sizes(self.shape, self.result)
        require(broadcast_shapes(old, new) == new, f"shape {old} does not broadcast to {new}")
        return new


@irdl_op_definition
class SliceOp(TensorOp):
    """Along each axis, `size` elements from `start` on, `step` apart. A step may be negative.

    Each -1 among the starts stands for the next of the sizes in `where`.
    """

    name = "nn.slice"

    input = operand_def(TensorType)
    starts = prop_def(DenseArrayBase[I64])
    sizes = prop_def(DenseArrayBase[I64])
    steps = prop_def(DenseArrayBase[I64])
    where = opt_prop_def(ArrayAttr[StringAttr])

    assembly_format = (
        "$input `starts` $starts `sizes` $sizes `steps` $steps (`where` $where^)?" + TYPES
    )

    def __init__(self, input: SSAValue, ranges: Sequence[range]) -> None:
        """`ranges` has the indices to take along each axis."""
        starts, sizes = [each.start for each in ranges], [*map(count_of, ranges)]
        super().__init__(
            [input],
            dtype_of(input),
            sizes,
            starts=stated_sizes(starts),
            sizes=stated_sizes(sizes),
            steps=integers([each.step if count_of(each) not in (0, 1) else 1 for each in ranges]),
            **listed_sizes(starts),
        )

    @property
    def ranges(self) -> list[range]:
        sizes = read_stated_sizes(self.sizes, self.result)
        return list(map(sized_range, self._starts, sizes, self.steps.get_values()))

    @property
    def _starts(self) -> Shape:
        return read_listed_sizes(self.starts.get_values(), self.where)

    def change_sizes(self, change: Callable[[int], int]) -> None:
        starts, sizes = [*map(change, self._starts)], stated_sizes(shape_of(self.result))
        stated = {"starts": stated_sizes(starts), "sizes": sizes, "steps": self.steps}
        self.properties = {**stated, **listed_sizes(starts)}

    def conditions(self) -> list[int]:
        pairs = zip(self.ranges, shape_of(self.input), strict=True)
        return [condition for pair in pairs for condition in _staying_inside(*pair)]

    def infer_shape(self) -> Shape:
        check_dtype("result", self.result, [dtype_of(self.input)])
        shape, steps = shape_of(self.input), self.steps.get_values()
        sizes = read_stated_sizes(self.sizes, self.result)
        require(
            len(self.starts) == len(sizes) == len(steps) == len(shape),
            f"starts, sizes and steps must each have one entry for each axis of {shape}",
        )
        require(0 not in steps, f"steps must not be 0, but are {list(steps)}")
        for axis, taken in enumerate(self.ranges):
            require(
                taken and all(map(may_hold, _staying_inside(taken, shape[axis]))),
                f"{taken} is empty, or leaves axis {axis} of {shape}",
            )
        return sizes


def _staying_inside(taken: range, size: int) -> list[int]:
    ends = taken.start, taken.start + (count_of(taken) - 1) * taken.step
    lowest, highest = ends if taken.step > 0 else ends[::-1]
    return [lowest, size - 1 - highest]


@irdl_op_definition
class PadOp(TensorOp):
    """Adds `low` and `high` cells that hold the scalar `value` to the two ends of each axis.

    Each -1 among them stands for the next of the sizes in `where`.
    """

    name = "nn.pad"

    input = operand_def(TensorType)
    value = operand_def(TensorType)
    low = prop_def(DenseArrayBase[I64])
    high = prop_def(DenseArrayBase[I64])
    where = opt_prop_def(ArrayAttr[StringAttr])

    assembly_format = "$input `with` $value `low` $low `high` $high (`where` $where^)?" + TYPES

    def __init__(
        self, input: SSAValue, value: SSAValue, low: Sequence[int], high: Sequence[int]
    ) -> None:
        super().__init__([input, value], dtype_of(input), **pad_properties(low, high))

    @property
    def widths(self) -> tuple[Shape, Shape]:
        """Low and high."""
        sizes = read_listed_sizes([*self.low.get_values(), *self.high.get_values()], self.where)
        return sizes[: len(self.low)], sizes[len(self.low) :]

    def change_sizes(self, change: Callable[[int], int]) -> None:
        self.properties = pad_properties(*([*map(change, each)] for each in self.widths))

    def conditions(self) -> list[int]:
        return [each for side in self.widths for each in side]

    def infer_shape(self) -> Shape:
        check_dtype("value", self.value, [dtype_of(self.input)])
        check_dtype("result", self.result, [dtype_of(self.input)])
        shape, (low, high) = shape_of(self.input), self.widths
        value = shape_of(self.value)
        require(value in ((), (1,)), f"value must be a scalar, not of shape {value}")
        require(
            len(low) == len(high) == len(shape) and all(map(may_hold, low + high)),
            f"low {list(low)} and high {list(high)} must each have "
            f"one non-negative entry for each axis of {shape}",
        )
        return tuple(map(sum, zip(low, shape, high, strict=True)))


def pad_properties(low: Sequence[int], high: Sequence[int]) -> dict[str, Attribute]:
    return {"low": stated_sizes(low), "high": stated_sizes(high), **listed_sizes([*low, *high])}


@irdl_op_definition
class GatherOp(TensorOp):
    """`numpy.take`. A negative index counts from the end; one out of range takes the nearest."""

    name = "nn.gather"

    input = operand_def(TensorType)
    indices = operand_def(TensorType)
    axis = prop_def(IntegerAttr[I64])

    assembly_format = "$input `[` $indices `]` `axis` $axis" + TYPES

    def __init__(self, input: SSAValue, indices: SSAValue, axis: int) -> None:
        super().__init__([input, indices], dtype_of(input), axis=IntegerAttr(axis, i64))

    def conditions(self) -> list[int]:
        size, indices = shape_of(self.input)[self.axis.value.data], constant_value(self.indices)
        if indices is None or is_fixed(size):
            return [unless_empty(size - 1, shape_of(self.result))] if may_be_0(size) else []
        return [size + int(indices.min()), size - 1 - int(indices.max())]

    def infer_shape(self) -> Shape:
        check_dtype("indices", self.indices, INTEGERS)
        check_dtype("result", self.result, [dtype_of(self.input)])
        shape = shape_of(self.input)
        axis = check_axis(self.axis.value.data, shape)
        if (indices := constant_value(self.indices)) is not None:
            require(
                may_hold(shape[axis] + int(indices.min()))
                and may_hold(shape[axis] - 1 - int(indices.max())),
                f"indices from {indices.min()} to {indices.max()} leave axis {axis} of {shape}",
            )
        return (*shape[:axis], *shape_of(self.indices), *shape[axis + 1 :])
