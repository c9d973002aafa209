"""Evaluating a function op by op, through its branches and loops."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import count
from math import prod

import numpy as np
from xdsl.dialects import func
from xdsl.ir import Block, Operation, SSAValue

from qnnc.artifact.sizes import MAX_SIZE, OR_0, is_fixed, substitute
from qnnc.artifact.steering import Message, filled_in
from qnnc.dialects import nn
from qnnc.dialects.base import MAX_ELEMENTS
from qnnc.dialects.complaints import broken_condition, valid_size
from qnnc.dialects.scopes import change_sizes_of, conditions_of, steps_in
from qnnc.dialects.shortcuts import copy, discard
from qnnc.dialects.tensors import Array, dtype_of, shape_of, tensor_type
from qnnc.errors import InputError
from qnnc.reference.interpreter import evaluate

Values = dict[SSAValue, Array]
Observer = Callable[[Operation, list[Array], list[Array], Mapping[str, int]], None]
"""Hears of each op that computes, with its operands, its results and the symbols' values.

It may put other results in that list, for the run to go on with.
"""


def run(
    function: func.FuncOp,
    inputs: Sequence[Array],
    sizes: Mapping[str, int] | None = None,
    observer: Observer | None = None,
) -> list[Array]:
    """`sizes` has the values of the inputs' symbols."""
    results = _Run(dict(sizes or {}), observer).block(function.body.block, inputs, {})
    return [each.copy() for each in results]


@dataclass
class _Run:
    sizes: dict[str, int]
    observer: Observer | None

    def block(self, block: Block, arguments: Sequence[Array], outer: Values) -> list[Array]:
        *ops, terminator = block.ops
        values = outer | dict(zip(block.args, arguments, strict=True))
        reads_left = Counter(operand for op in steps_in(block) for operand in op.operands)
        for op in ops:
            values.update(zip(op.results, self._step(op, values), strict=True))
            for operand in (operand for each in op.walk() for operand in each.operands):
                reads_left[operand] -= 1
                if not reads_left[operand]:
                    values.pop(operand, None)
        return [values[result] for result in terminator.operands]

    def _step(self, op: Operation, values: Values) -> list[Array]:
        operands = [values[operand] for operand in op.operands]
        for condition in conditions_of(op) if self.sizes or isinstance(op, nn.RequireOp) else ():
            if substitute(condition, self.sizes) < 0:
                raise self._error(broken_condition(op, condition))
        match op:
            case nn.RequireOp():
                return []
            case nn.DecideSizeOp():
                self._decide(op, op.size.data, int(operands[0]))
                return []
            case nn.IfOp():
                taken = op.then if operands[0] else op.otherwise
                return self._bound(op, self.block(taken.block, (), values), op.results)
            case nn.LoopOp():
                return self._loop(op, operands, values)
        results = self._computed(op, operands) if self.sizes else evaluate(op, operands)
        if self.observer:
            self.observer(op, operands, results, self.sizes)
        return results

    def _loop(self, op: nn.LoopOp, carried: list[Array], values: Values) -> list[Array]:
        body, steps = op.body.block, list[list[Array]]()
        most = None if op.bound is None else substitute(op.bound, self.sizes)
        for index in count():
            self._decide(op, op.size.data, index)
            self._bound(op, carried, body.args)
            if index == most or (op.conditional is not None and not carried[0]):
                break
            results = self.block(body, carried, values)
            carried = results[: len(carried)]
            steps.append(results[len(carried) :])
        stacks = (
            np.array([rows[place] for rows in steps], dtype_of(stack)).reshape(self._shape(stack))
            for place, stack in enumerate(op.results[len(carried) :])
        )
        return [*carried, *stacks]

    def _bound(
        self, op: nn.RegionOp, arrays: list[Array], places: Sequence[SSAValue]
    ) -> list[Array]:
        for array, place in zip(arrays, places, strict=True):
            for size, stated in zip(array.shape, shape_of(place), strict=True):
                if (name := getattr(stated, "name", None)) in op.bound_symbols:
                    self._decide(op, name, size)
        return arrays

    def _decide(self, op: Operation, name: str, size: int) -> None:
        self.sizes[name] = size
        lowest, message = valid_size(op, name)
        if not lowest <= size <= MAX_SIZE:
            raise self._error(message)

    def _computed(self, op: Operation, operands: list[Array]) -> list[Array]:
        """By a copy of the op in which every size is a number."""
        shapes = [*map(self._shape, op.results)]
        if (largest := max(map(prod, shapes))) > MAX_ELEMENTS:
            raise InputError(f"a tensor would have {largest:,} elements, past {MAX_ELEMENTS:,}")
        if not largest:
            return [*map(np.empty, shapes, map(dtype_of, op.results))]
        symbolic = [each for each in op.operands if not is_fixed(*shape_of(each))]
        given = Block(arg_types=[tensor_type(self._shape(n), dtype_of(n)) for n in symbolic])
        fixed = copy(op, dict(zip(symbolic, given.args, strict=True)))
        try:
            change_sizes_of(fixed, partial(substitute, values=self.sizes))
            return evaluate(fixed, operands)
        finally:
            discard(fixed)

    def _shape(self, value: SSAValue) -> list[int]:
        return [substitute(size, self.sizes) for size in shape_of(value)]

    def _error(self, message: Message) -> InputError:
        names = {name.removesuffix(OR_0): size for name, size in self.sizes.items()}
        return InputError(filled_in(message, names))
