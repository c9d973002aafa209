"""The NumPy meaning of the linalg stage, which lets `qopt --check-each` compare its passes.

It follows the ops, and not the implementation that a generic is marked with.
"""

from collections.abc import Mapping, Sequence

import numpy as np
from xdsl.dialects import func, tensor
from xdsl.dialects.linalg.ops import FillOp, GenericOp
from xdsl.ir import Operation, SSAValue
from xdsl.traits import SymbolTable

from qnnc.dialects.sizes import evaluate
from qnnc.dialects.tensors import Array, dtype_of, shape_of
from qnnc.errors import ModelError
from qnnc.lowering.linalg.nest_evaluation import Values, evaluate_generic
from qnnc.lowering.linalg.scalar_evaluation import evaluate_scalar
from qnnc.lowering.padding import Padding
from qnnc.lowering.reshaping import View
from qnnc.lowering.routines import NO_CANDIDATE, Routine
from qnnc.lowering.symbolic import join_sizes


def evaluate_op(op: Operation, values: Values, sizes: Mapping[str, int]) -> list[Array]:
    """The op's results. `sizes` has the values of s0, s1 and so on."""

    def fixed(symbolic: Sequence[int]) -> list[int]:
        return [evaluate(size, sizes) for size in symbolic]

    def part(op: tensor.ExtractSliceOp | tensor.InsertSliceOp) -> tuple[slice, ...]:
        starts = fixed(join_sizes(op.static_offsets.get_values(), op.offsets))
        counts = fixed(join_sizes(op.static_sizes.get_values(), op.sizes))
        axes = zip(starts, counts, map(int, op.static_strides.get_values()), strict=True)
        return tuple(slice(start, start + count * step, step) for start, count, step in axes)

    operands = [values[operand] for operand in op.operands]
    match op:
        case func.CallOp():
            blanks = [np.zeros(fixed(shape_of(each)), dtype_of(each)) for each in op.results]
            return _call(op, operands, sizes, blanks)
        case GenericOp():
            result = evaluate_generic(op, values, sizes)
        case FillOp():
            result = np.full_like(operands[1], operands[0])
        case tensor.EmptyOp():
            result = np.zeros(fixed(shape_of(op.tensor)), dtype_of(op.tensor))
        case tensor.ExtractOp():
            result = operands[0][tuple(operands[1:])]
        case tensor.PadOp():
            padding = Padding.of(op)
            widths = [*zip(padding.low, fixed(padding.high), strict=True)]
            result = np.pad(operands[0], widths, constant_values=values[padding.value])
        case tensor.ExtractSliceOp():
            result = operands[0][part(op)]
        case tensor.InsertSliceOp():
            result = operands[1].copy()
            result[part(op)] = operands[0]
        case _ if isinstance(op, View):
            result = operands[0].reshape(fixed(shape_of(op.results[0])))
        case _:
            result = evaluate_scalar(op, *operands)
    return [np.asarray(result, order="C")]


def _call(
    op: func.CallOp, operands: Sequence[Array], sizes: Mapping[str, int], blanks: list[Array]
) -> list[Array]:
    function = SymbolTable.lookup_symbol(op, op.callee)
    assert isinstance(function, func.FuncOp)
    if function.is_declaration:
        routine = Routine.of(function)
        if routine.name not in _ROUTINES:
            raise ModelError(f"there is no routine called {routine.name!r}")
        _ROUTINES[routine.name](*operands[-len(routine.inputs) :], *blanks)
        return blanks
    values: dict[SSAValue, Array] = dict(zip(function.args, operands, strict=True))
    *ops, terminator = function.body.block.ops
    for each in ops:
        values.update(zip(each.results, evaluate_op(each, values, sizes), strict=True))
    return [values[result] for result in terminator.operands]


def _ranked(keys: Array) -> Array:
    return np.argsort(~keys, kind="stable")


def _top_k(keys: Array, indices: Array, best: Array) -> None:
    indices[:] = _ranked(keys)[:, : indices.shape[1]]
    best[:] = np.take_along_axis(keys, indices, 1)


def _suppress(
    keys: Array, boxes: Array, limit: Array, threshold: Array, kept: Array, counts: Array, *_: Array
) -> None:
    for group in np.ndindex(counts.shape):
        low, high = np.split(boxes[group[0]], 2, axis=1)
        areas, left = (high - low).prod(axis=1), _ranked(keys[group])
        left = left[keys[group][left] != NO_CANDIDATE]
        while left.size and counts[group] < limit:
            best, left = left[0], left[1:]
            kept[group][counts[group]] = best
            counts[group] += 1
            sides = np.minimum(high[best], high[left]) - np.maximum(low[best], low[left])
            shared = np.maximum(sides, 0).prod(axis=1)
            left = left[~(shared / (areas[best] + areas[left] - shared) > threshold)]


def _list_kept(kept: Array, counts: Array, selected: Array, total: Array) -> None:
    places = np.nonzero(np.arange(kept.shape[2]) < counts[..., None])
    total[...] = len(places[0])
    selected[: len(places[0])] = np.stack([*places[:2], kept[places]], axis=1)


_ROUTINES = {"top_k": _top_k, "suppress": _suppress, "list_kept": _list_kept}
"""Each takes its inputs, and then its results to fill in."""
