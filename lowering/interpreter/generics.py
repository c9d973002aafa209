"""The NumPy meaning of a `linalg.generic`. Each loop is an axis of the arrays that it works on."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np
from xdsl.dialects import arith, math, memref, tensor
from xdsl.dialects.linalg.ops import GenericOp, IndexOp
from xdsl.ir import Operation, SSAValue

from qnnc.dialects.program import describe
from qnnc.dialects.tensors import Array, dtype_of
from qnnc.errors import ModelError
from qnnc.lowering.interpreter.scalars import evaluate_scalar
from qnnc.lowering.ir.bodies import EXTREMES, joined_element, yielded
from qnnc.lowering.ir.generics import Access
from qnnc.lowering.ir.nest import Nest
from qnnc.lowering.ir.size_values import with_values

Values = Mapping[SSAValue, Array]
Vector = Any
"""The values of the symbols, by position."""

_MOST_TEMPORARY_ELEMENTS = 2**27


def evaluate_generic(op: GenericOp, values: Values, sizes: Vector) -> Array:
    """`values` has every tensor that the op reads, in its body too."""
    nest = Nest.of(op)
    extents = tuple(int(with_values(size, sizes)) for size in nest.extents)
    if 0 in extents:  # such as a row that is shorter than one run of a split sum
        start = evaluate_scalar(arith.ConstantOp(nest.initial)) if nest.is_reduction else 0
        return np.full(extents[: len(nest.shape)], start, dtype_of(op.results[0]))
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
        start = evaluate_scalar(arith.ConstantOp(self.nest.initial))
        initial = np.full(shape, start)
        if (factors := self._factors()) is not None:
            return (initial + self._sum_of_products(factors)).astype(initial.dtype)
        is_extreme = isinstance(yielded(self.nest.body).owner, (*EXTREMES, arith.SelectOp))
        if is_extreme and (element := joined_element(self.nest.body)) is not None:
            return self._fold_in_halves(element, initial)
        return self._fold_in_order(initial)

    def _offsets(self, access: Access) -> Array:
        """Into the flattened tensor, for every iteration."""
        offsets, loops = np.zeros((1,) * len(self.extents), np.int64), self.loops
        for index, size in zip(access.indices, self.outer[access.value].shape, strict=True):
            offsets = offsets * size + self._inside(index.eval(loops, ()), size)  # pyright: ignore[reportArgumentType]
        return offsets

    def _inside(self, index: Any, size: int) -> Array:
        if np.min(index, initial=0) < 0 or np.max(index, initial=0) >= size:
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
            elif isinstance(op, tensor.ExtractOp | memref.LoadOp):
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
