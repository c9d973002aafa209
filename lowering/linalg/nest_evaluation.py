"""The NumPy meaning of a `linalg.generic`. Each loop is an axis of the arrays that it works on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects import arith, math, tensor
from xdsl.dialects.linalg.ops import GenericOp, IndexOp
from xdsl.ir import Operation, SSAValue

from qnnc.dialects.program import describe
from qnnc.dialects.sizes import evaluate
from qnnc.dialects.tensors import Array
from qnnc.errors import ModelError
from qnnc.lowering.affine import used_dims
from qnnc.lowering.linalg.narrow_sums import BUNDLE, BY_VECTOR, VECTOR_ROWS, outliers_of
from qnnc.lowering.linalg.scalar_evaluation import evaluate_scalar
from qnnc.lowering.nest import Access, Nest, yielded

Values = Mapping[SSAValue, Array]

_ASSOCIATIVE = (
    arith.MaxSIOp,
    arith.MaxUIOp,
    arith.MaximumfOp,
    arith.MinSIOp,
    arith.MinUIOp,
    arith.MinimumfOp,
)
_MOST_TEMPORARY_ELEMENTS = 2**27


def evaluate_generic(op: GenericOp, values: Values, sizes: Mapping[str, int]) -> Array:
    """`values` has every tensor that the op reads, in its body too."""
    nest = Nest.of(op)
    extents = tuple(evaluate(size, sizes) for size in nest.shape + nest.reduction)
    return _Evaluation(op, nest, values, extents).result()


@dataclass
class _Evaluation:
    op: GenericOp
    nest: Nest
    outer: Values
    extents: tuple[int, ...]

    def __post_init__(self) -> None:
        self.loops = np.indices(self.extents, sparse=True)
        self.rank = len(self.nest.shape)
        *parameters, self.so_far = self.nest.body.args
        self.arguments: dict[SSAValue, Array] = {
            parameter: self.outer[access.value].take(self._offsets(access))
            for parameter, access in zip(parameters, self.nest.inputs, strict=True)
            if parameter.first_use
        }

    def result(self) -> Array:
        shape = self.extents[: self.rank]
        if not self.nest.is_reduction:
            return np.broadcast_to(self._compute(yielded(self.nest.body), self.arguments), shape)
        initial = self.outer[self.op.outputs[0]]
        if (factors := self._factors()) is not None:
            total = initial + self._sum_of_products(factors)
            if outliers_of(self.nest) and len(self.nest.inputs) == 4:
                self._add_outliers(total)
            return total.astype(initial.dtype)
        if (element := self._extreme_of()) is not None:
            return self._fold_in_halves(element, initial)
        return self._fold_in_order(initial)

    def _offsets(self, access: Access) -> Array:
        """Into the flattened tensor, for every iteration."""
        offsets, loops = np.zeros((1,) * len(self.extents), np.int64), self.loops
        for index, size in zip(access.indices, self.outer[access.value].shape, strict=True):
            offsets = offsets * size + self._inside(index.eval(loops, ()), size)  # pyright: ignore[reportArgumentType]
        return offsets

    def _inside(self, index: Any, size: int) -> Array:
        if np.min(index) < 0 or np.max(index) >= size:
            raise ModelError(f"{describe(self.op)} reads outside a tensor")
        return index

    def _compute(self, wanted: SSAValue, given: Values) -> Array:
        values = dict(given)

        def compute(value: SSAValue) -> Array:
            op = value.owner
            if value in values or op.parent is not self.nest.body:
                return values[value] if value in values else self.outer[value]
            assert isinstance(op, Operation)
            operands = [compute(operand) for operand in op.operands]
            if isinstance(op, IndexOp):
                values[value] = self.loops[op.dim.value.data]
            elif isinstance(op, tensor.ExtractOp):
                table, *indices = operands
                values[value] = table[tuple(map(self._inside, indices, table.shape))]
            else:
                values[value] = evaluate_scalar(op, *operands)
            return values[value]

        return compute(wanted)

    def _factors(self) -> list[SSAValue] | None:
        """If each step adds a product to the result so far, what it multiplies."""
        last = yielded(self.nest.body).owner
        if not isinstance(last, Operation) or self.so_far.get_user_of_unique_use() is not last:
            return None
        others = [operand for operand in last.operands if operand is not self.so_far]
        if isinstance(last, math.FmaOp) and last.operands[2] is self.so_far:
            return others
        return [*_factors_of(*others)] if isinstance(last, arith.AddiOp | arith.AddfOp) else None

    def _sum_of_products(self, factors: Sequence[SSAValue]) -> Array:
        """Integers are exact modulo 2^64. Floats are summed in float64, as in the reference."""
        arrays = [self._compute(factor, self.arguments) for factor in factors]
        dtype = np.float64  # for BLAS, wherever nothing is rounded
        if arrays[0].dtype.kind != "f":
            largest = prod(max(-int(each.min()), int(each.max())) for each in arrays)
            dtype = dtype if largest * prod(self.extents[self.rank :]) < 2**53 else np.int64

        operands: list[Any] = []
        for array in arrays:
            moving = [loop for loop, size in enumerate(array.shape) if size != 1]
            operands += [array.squeeze().astype(dtype), moving]
        used = {loop for moving in operands[1::2] for loop in moving}
        kept = [loop for loop in range(self.rank) if loop in used]
        total = np.einsum(*operands, kept, optimize=("greedy", _MOST_TEMPORARY_ELEMENTS))
        extents = list(enumerate(self.extents))
        total = total * prod(size for loop, size in extents[self.rank :] if loop not in used)
        total = total.reshape([size if loop in used else 1 for loop, size in extents[: self.rank]])
        return total if arrays[0].dtype.kind == "f" else total.astype(np.int64)

    def _add_outliers(self, total: Array) -> None:
        """What the `narrow-sums` kernel adds to the body's sums: see narrow_sums.py."""
        lhs, rhs, *_ = self.nest.inputs
        table, starts = (self.outer[access.value] for access in self.nest.inputs[2:])
        offsets = np.broadcast_to(self._offsets(lhs), self.extents)
        (column_loop,) = (loop for loop in used_dims(rhs.indices) if loop < self.rank)
        rows = np.moveaxis(offsets[(..., *[0] * len(self.nest.reduction))], column_loop, 0)[0]
        entries = table[starts[0] : starts[-1]]
        if outliers_of(self.nest) == BY_VECTOR:
            entries, steps = entries.reshape(-1, BUNDLE + 3), offsets[(0,) * self.rank].ravel()
            places = steps[entries[:, :BUNDLE] // VECTOR_ROWS] - steps[0]
            weights = entries[:, BUNDLE:-1].astype(np.int16).view(np.int8)
            outliers = zip(places.flat, entries[:, -1].repeat(BUNDLE), weights.flat, strict=True)
        else:
            outliers = entries.reshape(-1, 3)
        inputs = self.outer[lhs.value].ravel().view(np.uint8).astype(np.int64)
        by_column = np.moveaxis(total, column_loop, 0)
        for place, column, weight in outliers:
            by_column[column] += inputs[rows + place] * weight

    def _extreme_of(self) -> SSAValue | None:
        """If each step keeps the larger or the smaller of the result so far and a value, that."""
        last = yielded(self.nest.body).owner
        if isinstance(last, arith.SelectOp) and isinstance(test := last.cond.owner, arith.CmpfOp):
            is_extreme = tuple(test.operands) == (last.lhs, self.so_far) == (last.lhs, last.rhs)
            return last.lhs if is_extreme and len(list(self.so_far.uses)) == 2 else None
        if isinstance(last, _ASSOCIATIVE) and self.so_far.get_user_of_unique_use() is last:
            return next(operand for operand in last.operands if operand is not self.so_far)
        return None

    def _fold_in_halves(self, element: SSAValue, initial: Array) -> Array:
        def step(so_far: Array, elements: Array) -> Array:
            return self._compute(yielded(self.nest.body), {self.so_far: so_far, element: elements})

        elements = np.broadcast_to(self._compute(element, self.arguments), self.extents)
        folded = step(initial[..., None], elements.reshape(*initial.shape, -1))
        while (count := folded.shape[-1]) > 1:  # the halves may overlap
            folded = step(folded[..., : (count + 1) // 2], folded[..., count // 2 :])
        return folded[..., 0]

    def _fold_in_order(self, result: Array) -> Array:
        spread = {key: np.broadcast_to(each, self.extents) for key, each in self.arguments.items()}
        for point in np.ndindex(self.extents[self.rank :]):
            given = {key: each[(..., *point)] for key, each in spread.items()}
            result = self._compute(yielded(self.nest.body), {**given, self.so_far: result})
        return np.broadcast_to(result, self.extents[: self.rank])


def _factors_of(value: SSAValue) -> Iterator[SSAValue]:
    if isinstance(value.owner, arith.MuliOp):
        for operand in value.owner.operands:
            yield from _factors_of(operand)
    else:
        yield value
