"""A product with packed weights, as the one generic that states it.

The weights lie in panels of 16 columns, with a 32-bit word of each column side by side:

    words[panel, block, word, column]

Weight `4 * field + byte` of a word is that field of that byte, so that one shift and one mask give
four weights as a dot-product instruction takes them. The loops are the row, the panel and the
column, and then the block, the word and the weight.

With a float input the result so far is a float. With an int8 input it has 64 bits: the float total
of the finished blocks in the low half, and the integer sum of the current block in the high half.
"""

from dataclasses import dataclass

import numpy as np

from qnnc.dialects.tensors import Array, DType, constant_value, dtype_of, shape_of
from qnnc.lowering.ir.affine import Indices, dims
from qnnc.lowering.ir.bodies import is_same_body
from qnnc.lowering.ir.expressions import Expr, fma, scalar_attribute, to_body, where
from qnnc.lowering.ir.nest import Nest

PANEL = 16
INPUT, WORDS, SHIFTS, ZERO_POINT, SCALE, INPUT_SCALE, INPUT_SUM, ENDS = range(8)
"""The generic's inputs. Only one with an int8 input has the last three."""

_U8, _U16, _U32, _U64, _I8, _I32, _F32 = map(np.dtype, ("u1", "u2", "u4", "u8", "i1", "i4", "f4"))


def shifts(bits: int) -> Array:
    """Where each weight of a word starts."""
    field, byte = np.divmod(np.arange(32 // bits, dtype=_U32), 4)
    return 8 * byte + bits * field


def in_panels(array: Array) -> Array:
    """Splits the first axis into panels, whose columns come last. Zeros fill the last panel."""
    if missing := -len(array) % PANEL:
        array = np.concatenate([array, np.zeros((missing, *array.shape[1:]), array.dtype)])
    return np.ascontiguousarray(np.moveaxis(array.reshape(-1, PANEL, *array.shape[1:]), 1, -1))


def as_words(weights: Array, bits: int) -> Array:
    """From bytes that are filled low bits first."""
    given = np.ascontiguousarray(weights).view("<u4")
    words = np.zeros_like(given)
    for place, shift in enumerate(shifts(bits)):
        words |= (given >> bits * place & 2**bits - 1) << shift
    return in_panels(words)


def narrowed(scale: Array) -> Array:
    """The upper halves, if the lower are all 0, as they are for a checkpoint in bfloat16."""
    patterns = scale.view(_U32)
    return scale if (patterns & 0xFFFF).any() else (patterns >> 16).astype(_U16)


def widened(scale: Expr) -> Expr:
    return scale if scale.dtype == _F32 else (scale.astype(_U32) << 16).bits_as(_F32)


def stored_weight(bits: int, word: Expr, shift: Expr) -> Expr:
    return (word >> shift & 2**bits - 1).astype(_I32)


def real_weight(bits: int, word: Expr, shift: Expr, zero_point: Expr, scale: Expr) -> Expr:
    steps = stored_weight(bits, word, shift) - zero_point.astype(_I32)
    return steps.astype(_F32) * widened(scale)


def block_start(zero_point: Expr, input_sum: Expr) -> Expr:
    """What the zero point adds to a block's sum."""
    return (0 - zero_point.astype(_I32)) * input_sum


def with_block(total: Expr, sum: Expr, input_scale: Expr, scale: Expr) -> Expr:
    return fma(sum.astype(_F32), input_scale * widened(scale), total)


def total_of(so_far: Expr) -> Expr:
    return so_far if so_far.dtype == _F32 else so_far.astype(_U32).bits_as(_F32)


def as_state(total: Expr) -> Expr:
    return total.bits_as(_U32).astype(_U64)


@dataclass(frozen=True)
class PackedProduct:
    bits: int
    words: int
    """In a block."""
    is_quantized: bool
    scale_dtype: DType
    has_one_zero_point: bool

    @staticmethod
    def match(nest: Nest) -> "PackedProduct | None":
        """Its `tables` are left for the caller to check."""
        if len(nest.inputs) not in (INPUT_SCALE, ENDS + 1) or len(nest.extents) != 6:
            return None
        (_, words, per_word), values = nest.extents[3:], [each.value for each in nest.inputs]
        if nest.shape[2:] != (PANEL,) or per_word not in (4, 8, 16):
            return None
        scale = _F32 if dtype_of(values[SCALE]) == _F32 else _U16
        is_quantized, is_uniform = len(values) > INPUT_SCALE, not shape_of(values[ZERO_POINT])
        product = PackedProduct(32 // per_word, words, is_quantized, scale, is_uniform)
        if [each.indices for each in nest.inputs] != product.indices:
            return None
        so_far, *elements = (Expr((), each) for each in (product.initial.dtype, *product.dtypes))
        body = to_body([*elements, so_far], product.step(so_far, *elements))
        is_same = is_same_body(nest.body, body)
        return product if is_same and nest.initial == scalar_attribute(product.initial) else None

    def has_tables(self, nest: Nest) -> bool:
        return all(
            (found := constant_value(nest.inputs[position].value)) is not None
            and np.array_equal(found, table)
            for position, table in self.tables.items()
        )

    @property
    def tables(self) -> dict[int, Array]:
        ends = np.zeros((self.words, 32 // self.bits), _U8)
        ends[-1, -1] = 1
        return {SHIFTS: shifts(self.bits)} | ({ENDS: ends} if self.is_quantized else {})

    @property
    def initial(self) -> Array:
        return np.zeros((), _U64 if self.is_quantized else _F32)

    @property
    def dtypes(self) -> list[DType]:
        weights = [_U32, _U32, _U8, self.scale_dtype]
        return [_I8, *weights, _F32, _I32, _U8] if self.is_quantized else [_F32, *weights]

    @property
    def indices(self) -> list[Indices]:
        row, panel, column, block, word, weight = dims(6)
        of_block = panel, block, column
        zero_point = () if self.has_one_zero_point else of_block
        shared = [(row, block, word, weight), (panel, block, word, column), (weight,), zero_point]
        quantized = [(row, block), (row, block), (word, weight)]
        return [*shared, of_block, *quantized * self.is_quantized]

    def step(self, so_far: Expr, input: Expr, *elements: Expr) -> Expr:
        if not self.is_quantized:
            return fma(input, real_weight(self.bits, *elements), so_far)
        word, shift, zero_point, scale, input_scale, input_sum, ends = elements
        product = input.astype(_I32) * stored_weight(self.bits, word, shift)
        going_on = so_far + (product.astype(_U64) << 32)
        sum = (going_on >> 32).astype(_I32) + block_start(zero_point, input_sum)
        total = with_block(total_of(so_far), sum, input_scale, scale)
        return where(ends > 0, as_state(total), going_on)
