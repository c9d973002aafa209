"""The upper word of a product of two 32-bit integers, for CPUs that multiply every other lane.

Left to LLVM, the lanes are spread over two vectors and gathered again, which takes twice the steps.
"""

from typing import NamedTuple

from xdsl.dialects import arith
from xdsl.dialects.builtin import IntegerAttr, i32, i64
from xdsl.ir import Block, Operation, SSAValue

from qnnc.dialects.tensors import shape_of
from qnnc.lowering.kernels.code import Code
from qnnc.lowering.kernels.shuffles import retyped

_WORD = IntegerAttr(32, i64)


class UpperWord(NamedTuple):
    factors: list[SSAValue]
    steps: list[Operation]
    """The 64-bit ops that serve nothing else."""


def upper_words(body: Block) -> dict[Operation, UpperWord]:
    """By the truncation in which each ends."""
    found: dict[Operation, UpperWord] = {}
    for op in body.ops:
        if not isinstance(op, arith.TruncIOp) or op.result.type != i32:
            continue
        if not isinstance(shift := op.input.owner, arith.ShRSIOp):
            continue
        if not isinstance(count := shift.rhs.owner, arith.ConstantOp) or count.value != _WORD:
            continue
        if not isinstance(product := shift.lhs.owner, arith.MuliOp):
            continue
        wide = [each.owner for each in product.operands if isinstance(each.owner, arith.ExtSIOp)]
        factors = [each.input for each in wide if each.input.type == i32]
        if len(factors) == 2 and shift.result.has_one_use() and product.result.has_one_use():
            private = (each for each in (*wide, count) if each.result.has_one_use())
            found[op] = UpperWord(factors, [shift, product, *private])
    return found


def multiply_in_pairs(code: Code, lhs: SSAValue, rhs: SSAValue) -> SSAValue:
    """The even lanes and the odd ones each give a vector of whole products."""
    (lanes,) = shape_of(lhs)
    word = code.splat(_WORD, lanes // 2)
    odd = [retyped(code, each, i64) for each in (lhs, rhs)]
    even = [code.make(arith.ShLIOp, each, word) for each in odd]

    def products(pairs: list[SSAValue]) -> SSAValue:
        factors = [code.make(arith.ShRSIOp, each, word) for each in pairs]
        return retyped(code, code.make(arith.MuliOp, *factors), i32)

    upper = [lane % 2 * lanes + (lane | 1) for lane in range(lanes)]
    return code.shuffle(products(even), products(odd), upper)
