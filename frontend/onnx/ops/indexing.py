"""Ops that pick elements, or join or pad tensors."""

from collections.abc import Sequence
from itertools import accumulate, pairwise

from xdsl.ir import Block, SSAValue

from qnnc.artifact.sizes import (
    OR_0,
    always_holds,
    bounds,
    is_fixed,
    may_hold,
    sized_range,
    whole_range,
)
from qnnc.dialects import nn, qnn
from qnnc.dialects.base import SizesDiffer, check_axes, check_axis, check_tensor_type, with_extent
from qnnc.dialects.tensors import FLOAT16, FLOAT32, constant_value, shape_of, tensor_type
from qnnc.errors import ModelError
from qnnc.frontend.emit.indices import (
    checked_indices,
)
from qnnc.frontend.emit.lazy_constants import Value, is_empty, shape_of_value
from qnnc.frontend.emit.ranges import slice_range, take_range, take_ranges
from qnnc.frontend.emit.repeats import pad_with_own_cells
from qnnc.frontend.emit.scope import StartsEmpty
from qnnc.frontend.emit.traced_integers import Element
from qnnc.frontend.onnx.node import Node, Result, converts
from qnnc.frontend.onnx.ops.float16_rounding import gathered_from_halves

_Unchanged = nn.ReshapeOp | nn.TransposeOp | nn.SliceOp | nn.GatherOp | nn.CastOp | qnn.ScaledOp
_MOST_SLACK = 256
"""A symbolic pad that could cut off more cells than this is taken to cut off none."""


@converts("Slice", constants=[1, 2, 3, 4])
def slice_(node: Node) -> Value:
    shape = node.shape(0)
    starts, ends = (
        node.traced(index, name) if node.has_input(index) else node.listed(index, name)
        for index, name in ((1, "starts"), (2, "ends"))
    )
    axes, steps = node.listed(3, "axes", range(len(starts))), node.listed(4, "steps", ())
    steps = steps or [1] * len(starts)
    if not len(starts) == len(ends) == len(axes) == len(steps) or 0 in steps:
        raise ModelError(
            f"starts {starts}, ends {ends}, axes {axes} and steps {steps} "
            "must be equally long, and no step may be 0"
        )
    check_axes(axes, shape)
    ranges = list(map(whole_range, shape))
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        ranges[axis] = slice_range(node, start, end, step, shape[axis])
    return take_ranges(node, ranges)


@converts("Split", constants=[1])
def split(node: Node) -> list[Result]:
    shape, count = node.shape(0), len(node.proto.output)
    axis = check_axis(node.integer("axis", 0), shape)
    size = shape[axis]
    if (stated := node.integer("num_outputs", count)) != count:
        raise ModelError(f"num_outputs is {stated}, but it has {count} outputs")
    share = -(-size // count)
    sizes = node.sizes(1, "split") if node.has_input(1) else node.listed(1, "split", ())
    sizes = sizes or [*[share] * (count - 1), size - share * (count - 1)]
    if len(sizes) != count or not all(map(may_hold, sizes)) or sum(sizes) != size:
        raise ModelError(f"sizes {sizes} do not split axis {axis} of {shape} into {count} outputs")
    whole = list(map(whole_range, shape))
    return [
        take_ranges(node, [*whole[:axis], sized_range(start, stop - start), *whole[axis + 1 :]])
        for start, stop in pairwise(accumulate(sizes, initial=0))
    ]


@converts("Concat")
def concat(node: Node) -> Value:
    values, axis = node.values(), node.integer("axis")
    if values[1:]:
        let_start_empty(node, values[0], axis)
        _fix_width_of_cache(node, axis)
    if filled := [node.materialize(each) for each in values if not is_empty(each)]:
        return node.emit(nn.ConcatenateOp(filled, axis))
    size = sum(shape[check_axis(axis, shape)] for shape in map(shape_of_value, values))
    return node.empty(
        with_extent(node.shape(0), check_axis(axis, node.shape(0)), size), node.dtype(0)
    )


def _fix_width_of_cache(node: Node, axis: int) -> None:
    """A file may leave the last size of a cache symbolic, though the new keys fix it.

    The error has the graph imported again, with the two sizes equal.
    """
    past, new = node.shape(0), node.shape(1)
    if not (len(past) == len(new) == 4 and axis in (2, -2)) or node.scope.assumptions is None:
        return
    if getattr(past[3], "name", None) in node.scope.given and is_fixed(new[3]) and new[3]:
        raise SizesDiffer.between(past[3], new[3])


def let_start_empty(node: Node, value: Value, axis: int) -> None:
    """An input that the node appends to along that axis may have a length of 0."""
    if isinstance(value, SSAValue) and _is_from_input(value):
        name = getattr(shape_of(value)[check_axis(axis, shape_of(value))], "name", None)
        if name in node.scope.given and not name.endswith(OR_0):
            raise StartsEmpty(name)


def _is_from_input(value: SSAValue) -> bool:
    while isinstance(value.owner, _Unchanged):
        value = value.owner.operands[0]
    return isinstance(value.owner, Block)


@converts("Gather")
def gather(node: Node) -> Value:
    shape = node.shape(0)
    axis = check_axis(node.integer("axis", 0), shape)
    if 0 in (gathered := (*shape[:axis], *node.shape(1), *shape[axis + 1 :])):
        return node.empty(gathered, node.dtype(0))
    data, indices, size = node.input(0), node.input(1), shape[axis]
    if (place := _place_of_step(node, indices)) is not None:
        return node.reshape(take_range(node, data, axis, sized_range(place, 1)), gathered)
    if (span := _span_of_range(indices)) is not None:
        node.assume(size - 1 - span[1])  # a table of positions limits the length
    if span is None or span[0] < 0:
        indices = checked_indices(node, indices, -size, size - 1)
    if node.tensor(0).stated == FLOAT16:
        return gathered_from_halves(node, data, indices, axis)
    return node.gather(data, indices, axis)


def _place_of_step(node: Node, indices: SSAValue) -> int | None:
    """An index such as a loop's own, by which a slice takes whole runs at once."""
    if not isinstance(op := indices.owner, nn.SizesOp) or op.values.size != 1:
        return None
    place = op.values.item()
    return place if node.scope.decides(place) and always_holds(place) else None


def _span_of_range(indices: SSAValue) -> tuple[int, int] | None:
    """The first and the last of indices that count up."""
    shift = 0
    while not isinstance(op := indices.owner, nn.RangeOp):
        if isinstance(op, nn.ReshapeOp | nn.BroadcastOp | nn.CastOp):
            indices = op.input
            continue
        if not isinstance(op, nn.AddOp):
            return None
        indices, constant = op.operands if constant_value(op.lhs) is None else op.operands[::-1]
        if (offset := constant_value(constant)) is None or offset.size != 1:
            return None
        shift += int(offset.item())
    return shift, shift + shape_of(indices)[0] - 1


@converts("Trilu")
def trilu(node: Node) -> Value:
    if len(shape := node.shape(0)) < 2:
        raise ModelError(f"its input must have rank 2 or more, not shape {shape}")
    if is_empty(node.value(0)):
        return node.value(0)
    diagonals = node.subtract(
        node.count(0, shape[-1]), node.reshape(node.count(0, shape[-2]), (-1, 1))
    )
    limit = node.input(1) if node.has_input(1) else 0
    is_upper = node.integer("upper", 1)
    dropped = node.less(diagonals, limit) if is_upper else node.less(limit, diagonals)
    return node.select(dropped, 0, node.input(0))


@converts("Pad", constants=[1, 3])
def pad(node: Node) -> Value:
    shape = node.shape(0)
    pads = node.traced(1, "pads") if node.has_input(1) else node.listed(1, "pads")
    axes = node.listed(3, "axes", range(len(shape)))
    if len(pads) != 2 * len(check_axes(axes, shape)):
        raise ModelError(f"pads {pads} must have two entries for each of the axes {axes}")
    widths = [*zip(axes, pads, pads[len(axes) :], strict=False)]
    padded = _padded(node, widths)
    # Otherwise each such pad would lengthen the formulas of all the layers after it.
    for axis, before, after in widths:
        if isinstance(padded, SSAValue) and Element in (type(before), type(after)):
            size = node.add(node.add(node.number(before), node.number(after)), shape[axis])
            padded = take_range(node, padded, axis, whole_range(node.decide(size)))
    return padded


def _padded(node: Node, widths: Sequence[tuple[int, int | Element, int | Element]]) -> Value:
    """`widths` has an axis, and what comes before and after it."""
    shape = node.shape(0)
    low, high, first_cut, last_cut = ([0] * len(shape) for _ in range(4))
    for axis, before, after in widths:
        low[axis], first_cut[axis] = _added_and_cut(node, before)
        high[axis], last_cut[axis] = _added_and_cut(node, after)
    left = [size - a - b for size, a, b in zip(shape, first_cut, last_cut, strict=True)]
    padded = list(map(sum, zip(low, left, high, strict=True)))
    if not all(may_hold(size - 1) for size in padded):
        return node.empty(padded, node.dtype(0))
    check_tensor_type(tensor_type(padded, FLOAT32))

    kept = take_ranges(node, [*map(sized_range, first_cut, left)])
    mode = node.choice("mode", "constant", "reflect", "edge", "wrap")
    if mode != "constant":
        return pad_with_own_cells(node, node.materialize(kept), low, high, mode)
    if node.has_input(2) and not is_empty(node.value(2)):
        filler = node.reshape(node.input(2), ())
    else:
        filler = node.scalar(node.real("value", 0), node.dtype(0))
    if is_empty(kept):
        return node.emit(nn.BroadcastOp(filler, padded))
    return _pad_or_cut(node, node.materialize(kept), filler, low, high)


def _added_and_cut(node: Node, width: int | Element) -> tuple[int, int]:
    """A negative pad cuts cells off. One that the inputs' sizes may make so is left for later."""
    if not isinstance(width, Element):
        if not may_hold(width):
            return 0, -width
        if always_holds(width) or not node.scope.decides(width):
            return width, 0
    number, key = node.number(width), width.key if isinstance(width, Element) else width
    added, cut = (
        node.decide(node.binary(nn.MaximumOp, node.mul(number, sign), 0), key=("pad", sign, key))
        for sign in (1, -1)
    )
    return added, cut


def _pad_or_cut(
    node: Node, input: SSAValue, filler: SSAValue, low: list[int], high: list[int]
) -> SSAValue:
    """A width that may be slightly negative is widened until it cannot be, and then cut back."""

    def slack(width: int) -> int:
        least = bounds(width)[0]
        return -least if -_MOST_SLACK <= least < 0 else 0

    wider = ([width + slack(width) for width in side] for side in (low, high))
    sizes = map(sum, zip(low, shape_of(input), high, strict=True))
    padded = node.emit(nn.PadOp(input, filler, *wider))
    return node.emit(nn.SliceOp(padded, [*map(sized_range, map(slack, low), sizes)]))
