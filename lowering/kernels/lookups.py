"""Looking bytes up in a table of 256, a vector at a time."""

from xdsl.dialects import arith, vector
from xdsl.dialects.builtin import IntegerAttr, i8
from xdsl.ir import SSAValue

from qnnc.codegen.instructions import ByteShuffle
from qnnc.codegen.targets import Target
from qnnc.dialects import kernel
from qnnc.dialects.tensors import dtype_of, shape_of, vector_type
from qnnc.lowering.kernels.code import Code

_ENTRIES = 256
FEWEST_LANES = 8  # below this, a load for each lane is quicker


def is_shuffled(table: SSAValue, target: Target) -> bool:
    is_of_bytes = shape_of(table) == (_ENTRIES,) and dtype_of(table).itemsize == 1
    return is_of_bytes and bool(target.shuffles)


def look_up_bytes(code: Code, table: SSAValue, positions: SSAValue) -> SSAValue:
    (lanes,), shuffles = shape_of(positions), code.target.shuffles
    instruction = next((each for each in shuffles if each.lanes >= lanes), shuffles[-1])
    indices, result = code.emit(kernel.CastOp("trunc", positions, i8)), None
    for first in range(0, lanes, instruction.lanes):
        taken = [min(first + lane, lanes - 1) for lane in range(instruction.lanes)]
        part = _one_vector(code, instruction, table, code.shuffle(indices, indices, taken))
        part = code.shuffle(part, part, [lane % instruction.lanes for lane in range(lanes)])
        kept = [lane + lanes * (lane >= first) for lane in range(lanes)]
        result = part if result is None else code.shuffle(result, part, kept)
    assert result is not None
    return result


def _one_vector(
    code: Code, instruction: ByteShuffle, table: SSAValue, indices: SSAValue
) -> SSAValue:
    """Every piece of the table is looked up by the low bits, and each higher bit halves them."""
    size = instruction.entries

    def byte(value: int) -> SSAValue:
        return code.splat(IntegerAttr(value, i8), instruction.lanes)

    def masked(bits: int) -> SSAValue:
        return code.emit(arith.AndIOp(indices, byte(bits)))

    low_bits = masked(size - 1)
    bits = [1 << n for n in range(size.bit_length() - 1, 8)]
    is_clear = {bit: code.emit(kernel.CompareOp("eq", masked(bit), byte(0))) for bit in bits}

    def among(start: int, count: int) -> SSAValue:
        if count == size:
            piece = code.emit(vector.LoadOp(table, [code.value(start)], vector_type(i8, size)))
            return code.emit(kernel.ShuffleBytesOp(instruction.name, piece, low_bits))
        half = count // 2
        return code.emit(
            kernel.SelectOp(is_clear[half], among(start, half), among(start + half, half))
        )

    return among(0, _ENTRIES)
