"""One run of a steered program, written out as straight-line code in which each size is a number.

It walks the regions by itself, so that it is a second opinion on the reference's steering too.
"""

from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np
from xdsl.ir import Block, SSAValue

from qnnc import reference
from qnnc.artifact.sizes import substitute
from qnnc.dialects import nn
from qnnc.dialects.program import Program, default_output_names
from qnnc.dialects.scopes import change_sizes_of
from qnnc.dialects.tensors import constant_op, dtype_of, shape_of, tensor_type


class _Tensor(NamedTuple):
    array: np.ndarray
    value: SSAValue | None = None
    """None if it is empty, which no fixed type is."""


def unrolled(program, inputs):
    """The new program, which lacks the empty inputs and outputs, and the reference's outputs."""
    run, names = _Run(), [name for name in program.input_names if inputs[name].size]
    given = [run.argument(inputs[name]) for name in program.input_names]
    outputs = run.block(program.main.body.block, given, {})
    results = [each.value for each in outputs if each.value]
    straight = Program.create(run.body, results, names, default_output_names(len(results)))
    return straight, [each.array for each in outputs]


class _Run:
    def __init__(self):
        self.body, self.sizes = Block(), {}

    def argument(self, array):
        if not array.size:
            return _Tensor(array)
        type = tensor_type(array.shape, array.dtype)
        return _Tensor(array, self.body.insert_arg(type, len(self.body.args)))

    def block(self, block, arguments, outer):
        tensors = outer | self.bound(block.args, arguments)
        *ops, terminator = block.ops
        for op in ops:
            results = self.step(op, [tensors[each] for each in op.operands], tensors)
            tensors |= self.bound(op.results, results)
        return [tensors[each] for each in terminator.operands]

    def bound(self, values, tensors):
        """A symbol that is a whole axis takes that axis's size."""
        for value, tensor in zip(values, tensors, strict=True):
            for size, extent in zip(shape_of(value), tensor.array.shape, strict=True):
                if name := getattr(size, "name", None):
                    self.sizes[name] = extent
        return dict(zip(values, tensors, strict=True))

    def shape(self, value):
        return [substitute(size, self.sizes) for size in shape_of(value)]

    def step(self, op, operands, tensors):
        match op:
            case nn.RequireOp():
                assert all(substitute(each, self.sizes) >= 0 for each in op.conditions())
                return []
            case nn.DecideSizeOp():
                self.sizes[op.size.data] = int(operands[0].array)
                return []
            case nn.IfOp():
                return self.block(op.regions[not operands[0].array].block, [], tensors)
            case nn.LoopOp():
                return self.loop(op, operands, tensors)
            case nn.ConcatenateOp():
                return [self.joined(operands, op.axis.value.data)]
        if not any(np.prod(self.shape(each)) for each in op.results):
            return [_Tensor(np.empty(self.shape(each), dtype_of(each))) for each in op.results]
        return self.computed(op, operands)

    def loop(self, op, carried, tensors):
        most, rows = None if op.bound is None else substitute(op.bound, self.sizes), []
        for self.sizes[op.size.data] in count():
            if len(rows) == most or (op.conditional is not None and not carried[0].array):
                break
            results = self.block(op.body.block, carried, tensors)
            carried = results[: len(carried)]
            rows.append([self.as_row(each) for each in results[len(carried) :]])
        if rows:
            return [*carried, *(self.joined(each, 0) for each in zip(*rows, strict=True))]
        stacks = op.results[len(carried) :]
        return [*carried, *(_Tensor(np.empty(self.shape(n), dtype_of(n))) for n in stacks)]

    def computed(self, op, operands):
        stand_ins = Block(arg_types=[tensor_type(n.array.shape, n.array.dtype) for n in operands])
        fixed = op.clone()
        fixed.operands = [n.value or arg for n, arg in zip(operands, stand_ins.args, strict=True)]
        change_sizes_of(fixed, partial(substitute, values=self.sizes))
        arrays = reference.evaluate(fixed, [each.array for each in operands])
        if operands and all(each.value for each in operands):
            self.body.add_op(fixed)
            return [*map(_Tensor, arrays, fixed.results)]
        fixed.erase()  # such as a sum of nothing
        return [self.emit(constant_op(n), n) if n.size else _Tensor(n) for n in arrays]

    def joined(self, parts, axis):
        array = np.concatenate([each.array for each in parts], axis)
        values = [each.value for each in parts if each.value]
        return self.emit(nn.ConcatenateOp(values, axis), array) if values else _Tensor(array)

    def as_row(self, tensor):
        row = tensor.array[np.newaxis]
        return self.emit(nn.ReshapeOp(tensor.value, row.shape), row) if row.size else _Tensor(row)

    def emit(self, op, array):
        self.body.add_op(op)
        return _Tensor(array, op.results[0])
