"""For each op that can work on padded rows, when it keeps the padding apart, and where it ends up.

A rule that cannot show this refuses the node, and so does the lack of a rule.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod

import numpy as np

from qnnc.artifact.sizes import MAX_SIZE, always_holds, is_fixed
from qnnc.dialects import nn
from qnnc.dialects.base import check_axes, check_axis
from qnnc.dialects.tensors import Shape
from qnnc.frontend.emit.indices import own_index
from qnnc.frontend.onnx.data_dependent_sizes.padded_axis import (
    MixesPadding,
    Rows,
    Step,
    require_apart,
)
from qnnc.frontend.onnx.node import CONVERTERS
from qnnc.frontend.onnx.ops import elementwise, functions

Rule = Callable[[Step], Rows]
RULES: dict[str, Rule] = {}
SHAPE_INPUTS = {"ConstantOfShape": 0, "Expand": 1, "Reshape": 1}
"""The input that may be a shape with a count in it."""
_LONGEST_GATHERED_SLICE = 2**16


def _rule(*op_types: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(op_types, rule))
        return rule

    return register


def _shared(rows: Sequence[Rows | None]) -> Rows:
    if len(set(rows)) != 1 or rows[0] is None:
        raise MixesPadding
    return rows[0]


def _broadcast(operands: Sequence[tuple[Shape, Rows | None]]) -> Rows:
    """Along the rows, each operand must have the same count, or else a size of 1."""
    rank = max(len(shape) for shape, _ in operands)
    result = _shared(
        [rows.along(rows.axis + rank - len(shape)) for shape, rows in operands if rows]
    )
    for shape, rows in operands:
        axis = result.axis - rank + len(shape)
        require_apart(rows or axis < 0 or shape[axis] == 1)
    return result


_FAMILIES = elementwise.__name__, functions.__name__
_QLINEAR = "Add", "LeakyRelu", "Mul", "Sigmoid", "Where"


@_rule(*(op_type for op_type, each in CONVERTERS.items() if each.__module__ in _FAMILIES))
@_rule("Identity", *(f"com.microsoft.QLinear{name}" for name in _QLINEAR))
def _elementwise(step: Step) -> Rows:
    node = step.node
    inputs = enumerate(step.inputs[:1] if node.op_type == "CastLike" else step.inputs)
    return _broadcast(
        [(node.shape(index), rows) for index, rows in inputs if node.has_input(index)]
    )


@_rule("QuantizeLinear", "com.microsoft.QuantizeLinear")
@_rule("DequantizeLinear", "com.microsoft.DequantizeLinear")
def _quantization(step: Step) -> Rows:
    node = step.node
    if all(prod(node.shape(index)) == 1 for index in (1, 2) if node.has_input(index)):
        return step.only(0)
    require_apart(not node.integer("block_size", 0))
    return step.apart_from([step.axis(1)])


def _requested(step: Step) -> Rows | None:
    """The count in the shape that the node is given."""
    found = [Rows(axis, count) for axis, count in enumerate(step.sized_by) if count]
    return _shared(found) if found else None


@_rule("ConstantOfShape")
def _constant_of_shape(step: Step) -> Rows:
    require_apart(not any(step.inputs))
    return _shared([_requested(step)])


@_rule("Expand")
def _expand(step: Step) -> Rows:
    require_apart(not any(step.inputs[1:]))
    shape = tuple(step.node.sizes(1, "shape"))
    return _broadcast([(step.node.shape(0), step.inputs[0]), (shape, _requested(step))])


def _regrouped(step: Step, axis: int) -> Rows:
    """The rows after a reshape in which all sizes but that of `axis` are fixed."""
    rows, old, new = step.only(0), step.node.shape(0), step.result_shape
    factor, rest = divmod(prod(old[rows.axis + 1 :]), prod(new[axis + 1 :]) or 1)
    require_apart(prod(old[: rows.axis]) == prod(new[:axis]) and rest == 0)
    return Rows(axis, rows.count.times(step.node, int(factor)))


@_rule("Reshape")
def _reshape(step: Step) -> Rows:
    rows, sizes = step.only(0), step.node.sizes(1, "shape")
    if rows.axis < len(sizes) and sizes[rows.axis] == 0 and not step.node.integer("allowzero", 0):
        return _shared([rows, _requested(step) or rows, _regrouped(step, rows.axis)])
    if requested := _requested(step):
        return _shared([requested, _regrouped(step, requested.axis)])
    require_apart(-1 in sizes)
    return _regrouped(step, sizes.index(-1))


@_rule("Flatten")
def _flatten(step: Step) -> Rows:
    leading = range(len(step.node.shape(0)))[: step.node.integer("axis", 1)]
    return _regrouped(step, 0 if step.only(0).axis in leading else 1)


def _without(rows: Rows, dropped: Sequence[int]) -> Rows:
    return rows.along(rows.axis - sum(axis < rows.axis for axis in dropped))


@_rule("Squeeze")
def _squeeze(step: Step) -> Rows:
    axes = check_axes(step.node.listed(1, "axes", ()), step.node.shape(0))
    require_apart(axes)  # or else a count of 1 would lose its axis
    return _without(step.apart_from(axes), axes)


@_rule("Unsqueeze")
def _unsqueeze(step: Step) -> Rows:
    rows, shape = step.only(0), step.result_shape
    added = check_axes(step.node.listed(1, "axes", ()), shape)
    return rows.along([axis for axis in range(len(shape)) if axis not in added][rows.axis])


@_rule("Transpose")
def _transpose(step: Step) -> Rows:
    rows = step.only(0)
    permutation = step.node.integers("perm", range(len(step.node.shape(0)))[::-1])
    assert step.results  # the converter checks the permutation
    return rows.along(permutation.index(rows.axis))


@_rule("Concat", "com.microsoft.QLinearConcat")
def _concat(step: Step) -> Rows:
    first, stride = (0, 1) if step.node.op_type == "Concat" else (2, 3)
    rows = _shared(step.inputs[first::stride])
    require_apart(rows.axis != check_axis(step.node.integer("axis"), step.node.shape(first)))
    return rows


@_rule("Split")
def _split(step: Step) -> Rows:
    return step.apart_from([step.axis(0)])


@_rule("Slice")
def _slice(step: Step) -> Rows:
    node, rows, shape = step.node, step.only(0), step.node.shape(0)
    starts, ends = node.listed(1, "starts"), node.listed(2, "ends")
    axes = [check_axis(axis, shape) for axis in node.listed(3, "axes", range(len(starts)))]
    strides = node.listed(4, "steps", ()) or [1] * len(starts)
    bounds = dict(zip(axes, zip(starts, ends, strides, strict=False), strict=False))
    start, end, stride = bounds.get(rows.axis, (0, MAX_SIZE, 1))
    require_apart(start >= 0 and end >= 0 and stride == 1)  # the others count from the last row
    size = shape[rows.axis]
    if end >= MAX_SIZE or always_holds(end - size):
        return Rows(rows.axis, rows.count.between(node, start, MAX_SIZE)) if start else rows
    if not is_fixed(size) and end <= _LONGEST_GATHERED_SLICE:
        # There may be fewer rows than `end`. An index past the last takes the last.
        positions = node.binary(nn.MinimumOp, np.arange(end, dtype=np.int64), rows.count.value)
        taken = node.tensor(0)._replace(value=node.gather(node.input(0), positions, rows.axis))
        step.node = replace(node, tensors=[taken, *node.tensors[1:]])
    return Rows(rows.axis, rows.count.between(node, start, end))


def _clear_padded_indices(step: Step, rows: Rows, index: int = 1) -> Rows:
    """The padding could hold any index, and must not fail the check. 0 is in every range."""
    node = step.node
    numbers = node.cast(own_index(node, node.shape(index), rows.axis), np.dtype(np.int64))
    cleared = node.select(node.less(numbers, rows.count.value), node.input(index), 0)
    indices = node.tensor(index)._replace(value=cleared)
    step.node = replace(node, tensors=[*node.tensors[:index], indices])
    return rows


@_rule("Gather")
def _gather(step: Step) -> Rows:
    axis = step.axis(0)
    if step.inputs[0] is None:
        rows = _clear_padded_indices(step, step.only(1))
        return rows.along(axis + rows.axis)
    rows = step.apart_from([axis])
    return rows if rows.axis < axis else rows.along(rows.axis + len(step.node.shape(1)) - 1)


@_rule("GatherElements")
def _gather_elements(step: Step) -> Rows:
    if step.inputs[0] is None:
        return _clear_padded_indices(step, step.only(1))
    rows = _shared(step.inputs)
    require_apart(rows.axis != step.axis(0))
    return _clear_padded_indices(step, rows)


@_rule("GatherND")
def _gather_nd(step: Step) -> Rows:
    rows = step.only(1)
    require_apart(step.node.integer("batch_dims", 0) <= rows.axis < len(step.node.shape(1)) - 1)
    return _clear_padded_indices(step, rows)


@_rule("RoiAlign")
def _roi_align(step: Step) -> Rows:
    rows = _shared(step.inputs[1:])
    require_apart(step.inputs[0] is None and rows.axis == 0)
    return _clear_padded_indices(step, rows, 2)


@_rule("MatMul")
def _matmul(step: Step) -> Rows:
    require_apart(len(step.node.shape(1)) <= 2)
    return step.apart_from([len(step.node.shape(0)) - 1])


def _reduced(step: Step, axes: Sequence[int]) -> Rows:
    rows = step.apart_from(axes)
    return rows if step.node.integer("keepdims", 1) else _without(rows, axes)


@_rule("ReduceMax", "ReduceMean", "ReduceMin", "ReduceProd", "ReduceSum", "ReduceL1", "ReduceL2")
def _reduce(step: Step) -> Rows:
    axes = check_axes(step.node.listed(1, "axes", ()), step.node.shape(0))
    require_apart(axes)
    return _reduced(step, axes)


@_rule("ArgMax", "ArgMin")
def _arg_extreme(step: Step) -> Rows:
    return _reduced(step, [step.axis(0)])


@_rule("Softmax", "LogSoftmax")
def _softmax(step: Step) -> Rows:
    if step.node.opset < 13:
        return step.apart_from(range(step.axis(1), len(step.node.shape(0))))
    return step.apart_from([step.axis(-1)])


@_rule("TopK")
def _top_k(step: Step) -> Rows:
    return step.apart_from([step.axis(-1)])
