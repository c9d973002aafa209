"""A `tensor.pad` in the one form that the passes read and write: it pads with a 0-d tensor."""

from dataclasses import dataclass

from xdsl.builder import Builder
from xdsl.dialects import tensor
from xdsl.ir import Block, SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.dialects.shortcuts import create, segment_sizes
from qnnc.dialects.tensors import Shape, dtype_of, integers, shape_of, tensor_type
from qnnc.lowering.ir.size_values import INDEX, join_sizes, split_sizes


@dataclass(frozen=True)
class Padding:
    low: Shape
    high: Shape
    value: SSAValue
    """A tensor rather than a scalar, so that layers with different zero points share a kernel."""

    @staticmethod
    def of(op: tensor.PadOp) -> "Padding":
        extract = padding_extract(op)
        high = join_sizes(op.static_high.get_values(), op.high)
        return Padding(join_sizes(op.static_low.get_values(), op.low), high, extract.tensor)

    def permuted(self, order: list[int]) -> "Padding":
        low, high = (tuple(side[axis] for axis in order) for side in (self.low, self.high))
        return Padding(low, high, self.value)

    def emit(self, builder: Builder, source: SSAValue) -> SSAValue:
        if not any(self.low + self.high):
            return source
        shape = [sum(sizes) for sizes in zip(self.low, shape_of(source), self.high, strict=True)]
        result = tensor_type(shape, dtype_of(source))
        scalar = builder.insert(create(tensor.ExtractOp, [self.value], [result.element_type]))
        body = Block([create(tensor.YieldOp, scalar.results)], arg_types=[INDEX] * len(shape))
        (low, lows), (high, highs) = (split_sizes(builder, each) for each in (self.low, self.high))
        properties = {
            "static_low": integers(low),
            "static_high": integers(high),
            "operandSegmentSizes": segment_sizes(1, len(lows), len(highs)),
        }
        pad = create(tensor.PadOp, [source, *lows, *highs], [result], properties, [body])
        return builder.insert(pad).result


def padding_extract(op: tensor.PadOp) -> tensor.ExtractOp:
    terminator = op.region.block.last_op
    assert terminator is not None
    extract = terminator.operands[0].owner
    if not isinstance(extract, tensor.ExtractOp) or extract.indices:
        raise PassFailedException("tensor.pad must pad with a 0-d tensor's value")
    return extract
