"""Constants, and the `nn` ops that work element by element or only move elements."""

from collections.abc import Callable

from xdsl.dialects import arith
from xdsl.utils.exceptions import PassFailedException

from qnnc.dialects import nn
from qnnc.dialects.tensors import constant_value, dtype_of, shape_of
from qnnc.lowering.affine import dims, inverse
from qnnc.lowering.to_linalg.emitter import Emitter, lower
from qnnc.lowering.to_linalg.expressions import Expr, Known, known, maximum, minimum

_BINARY: dict[type[nn.BinaryOp], Callable[[Expr, Expr], Expr]] = {
    nn.AddOp: Expr.__add__,
    nn.SubtractOp: Expr.__sub__,
    nn.MulOp: Expr.__mul__,
    nn.MaximumOp: maximum,
    nn.MinimumOp: minimum,
}


@lower.register
def constant(op: arith.ConstantOp, emitter: Emitter) -> Expr:
    if (array := constant_value(op.result)) is None:
        raise PassFailedException(f"a constant must be a dense tensor, not a {op.result.type}")
    return known(array)


@lower.register
def binary(op: nn.BinaryOp, emitter: Emitter) -> Expr:
    return _BINARY[type(op)](emitter[op.lhs], emitter[op.rhs])


@lower.register
def bias_add(op: nn.BiasAddOp, emitter: Emitter) -> Expr:
    input = emitter[op.input]
    return input + emitter[op.bias].along(op.axis.value.data, len(input.shape))


@lower.register
def cast(op: nn.CastOp, emitter: Emitter) -> Expr:
    return emitter[op.input].astype(dtype_of(op.result))


@lower.register
def reshape(op: nn.ReshapeOp, emitter: Emitter) -> Expr:
    return emitter.reshape(emitter[op.input], shape_of(op.result))


@lower.register
def transpose(op: nn.TransposeOp, emitter: Emitter) -> Expr:
    input, permutation = emitter[op.input], op.permutation.get_values()
    if isinstance(input, Known):
        return known(input.array.transpose(permutation))
    loops = dims(len(permutation))
    indices = tuple(loops[axis] for axis in inverse(permutation))
    return emitter.gather(input, indices, shape_of(op.result))
