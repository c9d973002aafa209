"""The `qnn` ops that are chains of requantize, quantize and plain arithmetic."""

import numpy as np
from xdsl.ir import SSAValue

from qnnc import reference
from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import FLOAT32, constant_value, dtype_of, every_value, shape_of
from qnnc.transforms.expansion.expander import Expander, Expansion


class ExpandConcatenate(Expansion):
    root = qnn.ConcatenateOp

    def expand(self, op: qnn.ConcatenateOp, emit: Expander) -> SSAValue:
        parts = [
            input
            if source.is_known_to_equal(op.to)
            else emit(qnn.RequantizeOp(input, source, op.to, rounding=op.rounding.data))
            for input, source in zip(op.inputs, op.sources, strict=True)
        ]
        return emit(nn.ConcatenateOp(parts, op.axis.value.data))


class ExpandMul(Expansion):
    root = qnn.MulOp

    def expand(self, op: qnn.MulOp, emit: Expander) -> SSAValue:
        axis = op.channel_axis
        wide = np.int32 if dtype_of(op.lhs).itemsize + dtype_of(op.rhs).itemsize < 4 else np.int64
        lhs = emit.steps(op.lhs, emit.along(op.lhs_zero_point, axis), wide)
        rhs = emit.steps(op.rhs, emit.along(op.rhs_zero_point, axis), wide)
        source = qnn.Quantization(
            emit(nn.MulOp(op.lhs_scale, op.rhs_scale)), emit.constant(0, wide)
        )
        product, to = emit(nn.MulOp(lhs, rhs)), op.quantization("output_")
        return emit(qnn.RequantizeOp(product, source, to, axis, rounding=op.rounding.data))


class ExpandOperandRounding(Expansion):
    root = qnn.AdditiveOp

    def expand(self, op: qnn.AdditiveOp, emit: Expander) -> SSAValue | None:
        if op.operand_rounding is None:
            return None
        axis, rounding = op.channel_axis, op.operand_rounding.data
        to = qnn.Quantization(op.output_scale, emit.constant(0, np.int32))

        def term(stored: SSAValue, source: qnn.Quantization) -> SSAValue:
            stored = emit(nn.BroadcastOp(stored, shape_of(op.result)))
            steps = emit(qnn.RequantizeOp(stored, source, to, axis, rounding=rounding))
            return emit(nn.CastOp(steps, np.int64))

        combine = nn.AddOp if isinstance(op, qnn.AddOp) else nn.SubtractOp
        total = combine(
            term(op.lhs, op.quantization("lhs_")), term(op.rhs, op.quantization("rhs_"))
        )
        zero_point = emit.along(op.output_zero_point, axis)
        return emit.saturate(emit(total), zero_point, dtype_of(op.result))


class ExpandTable(Expansion):
    """A table in the order of the input's bit patterns: a negative index counts from the end."""

    root = qnn.TableOp

    def expand(self, op: qnn.TableOp, emit: Expander) -> SSAValue:
        parameters = [each for each in map(constant_value, op.parameters()) if each is not None]
        if len(parameters) < len(op.parameters()):
            real = emit(qnn.DequantizeOp(op.input, op.quantization("input_")))
            return emit(qnn.QuantizeOp(emit(op.FUNCTION(real)), op.quantization("output_")))
        (table,) = reference.evaluate(op, [every_value(dtype_of(op.input)), *parameters])
        return emit(nn.GatherOp(emit.constant(table, table.dtype), op.input, axis=0))


class ExpandBlocks(Expansion):
    root = qnn.BlockedOp

    def expand(self, op: qnn.BlockedOp, emit: Expander) -> SSAValue:
        axis = op.axis.value.data
        blocks = np.arange(shape_of(op.input)[axis]) // op.block_size.value.data
        scale, zero_point = (
            emit(nn.ReshapeOp(each, ()))
            if qnn.is_scalar(each)
            else emit(nn.GatherOp(each, emit.constant(blocks, np.int32), axis))
            for each in (op.scale, op.zero_point)
        )
        if isinstance(op, qnn.DequantizeBlocksOp):
            steps = emit.steps(op.input, zero_point, np.int32)
            return emit(nn.MulOp(emit(nn.CastOp(steps, FLOAT32)), scale))
        unit = qnn.Quantization(emit.constant(1, FLOAT32), emit.constant(0, np.int32))
        steps = emit(qnn.QuantizeOp(emit(nn.DivideOp(op.input, scale)), unit))
        return emit.saturate(steps, zero_point, dtype_of(op.result))


class ExpandSimulated(Expansion):
    root = qnn.SimulatedOp

    def expand(self, op: qnn.SimulatedOp, emit: Expander) -> SSAValue:
        axis, code, result = op.channel_axis, emit.along(op.code, None), op.input
        if isinstance(op, qnn.SimulatedQuantizeOp):
            stored, zero = (
                emit(qnn.QuantizeOp(op.input, op.quantization(), axis)),
                emit.constant(0, np.int32),
            )
            outcomes = [
                emit(nn.CastOp(emit.saturate(stored, zero, dtype), FLOAT32))
                for dtype in op.CODES.values()
            ]
        else:
            zero_point = emit(nn.CastOp(emit.along(op.zero_point, axis), FLOAT32))
            steps = emit(nn.SubtractOp(op.input, zero_point))
            outcomes = [emit(nn.MulOp(steps, emit.along(op.scale, axis)))] * len(op.CODES)
        for number, outcome in zip(op.CODES, outcomes, strict=True):
            is_chosen = emit(nn.EqualOp(code, emit.constant(number, np.int32)))
            result = emit(nn.SelectOp(is_chosen, outcome, result))
        return result


PATTERNS = [
    ExpandBlocks(),
    ExpandConcatenate(),
    ExpandMul(),
    ExpandOperandRounding(),
    ExpandSimulated(),
    ExpandTable(),
]
