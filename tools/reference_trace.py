"""What the reference computes in one run, as straight-line code in which each size is a number."""

from collections.abc import Mapping
from functools import partial

from xdsl.ir import Block, Operation, SSAValue

from qnnc import reference
from qnnc.artifact.sizes import substitute
from qnnc.dialects import nn
from qnnc.dialects.program import Program
from qnnc.dialects.scopes import change_sizes_of
from qnnc.dialects.shortcuts import append, copy
from qnnc.dialects.tensors import Array, constant_value, tensor_type


class Trace:
    """It has each op once, as it first ran: a loop's first step, and the branches that were taken.

    What no op of the trace computed is an argument of its block.
    """

    def __init__(self, program: Program, sample: Mapping[str, Array]) -> None:
        self.originals: dict[Operation, Operation] = {}
        """For each op of the trace, in order."""
        self.values: dict[SSAValue, Array] = {}
        self._block, self._copies = Block(), dict[SSAValue, SSAValue]()
        inputs = [sample[name] for name in program.input_names]
        # Once the inputs' shapes are given, only an empty axis is still a symbol.
        reference.run(program.main, inputs, dict.fromkeys(program.symbols, 0), self._record)

    def _record(
        self, op: Operation, operands: list[Array], results: list[Array], sizes: Mapping[str, int]
    ) -> None:
        is_empty = not all(each.size for each in (*operands, *results))
        if is_empty or op.results[0] in self._copies or isinstance(op, nn.SizesOp):
            return
        given = dict(zip(op.operands, map(self._operand, op.operands, operands), strict=True))
        append(self._block, fixed := copy(op, given))
        change_sizes_of(fixed, partial(substitute, values=sizes))
        self.originals[fixed] = op
        self._copies.update(zip(op.results, fixed.results, strict=True))
        self.values.update(zip(fixed.results, results, strict=True))

    def _operand(self, value: SSAValue, array: Array) -> SSAValue:
        own = self._copies.get(value)
        if own is None or (self.values[own] is not array and constant_value(own) is None):
            type = tensor_type(array.shape, array.dtype)
            self._copies[value] = own = self._block.insert_arg(type, len(self._block.args))
            self.values[own] = array
        return own
