"""A product with packed weights, as the one generic that states it.

The weights lie in panels of 16 columns, with a 32-bit word of each column side by side:

    words[panel, block, word, column]

Weight `4 * field + byte` of a word is that field of that byte, so that one shift and one mask give
four weights as a dot-product instruction takes them. The loops are the row, the panel and the
column, and then the block, the word and the weight.

With a float input the result so far is a float. With an int8 input it has 64 bits: the float total
of the finished blocks in the low half, and the integer sum of the current block in the high half.

Levels are a table in which the body looks each weight up. It then reads no zero point, and nor
does it for float weights, of which a word holds one, or two that 16 bits state exactly.
"""

from dataclasses import dataclass
from enum import Enum, auto

import numpy as np
from xdsl.dialects import memref, tensor
from xdsl.ir import SSAValue

from qnnc.dialects.tensors import Array, DType, constant_value, dtype_of, shape_of
from qnnc.lowering.ir.affine import Indices, dims
from qnnc.lowering.ir.bodies import is_same_body
from qnnc.lowering.ir.expressions import (
    Expr,
    Known,
    element_of,
    fma,
    known,
    scalar_attribute,
    to_body,
    where,
)
from qnnc.lowering.ir.nest import Nest

PANEL = 16
INPUT, WORDS, SHIFTS, ZERO_POINT, SCALE, INPUT_SCALE, INPUT_SUM, ENDS = range(8)
"""The generic's inputs. Only one with an int8 input has the last three."""

_PIECE = 2**16
_U8, _U16, _U32, _U64, _I8, _I32, _F32 = map(np.dtype, ("u1", "u2", "u4", "u8", "i1", "i4", "f4"))


def shifts(bits: int) -> Array:
    """Where each weight of a word starts."""
    if bits > 8:
        return np.arange(0, 32, bits, dtype=_U32)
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
    if bits >= 8:
        return in_panels(given)
    words = np.zeros_like(given)
    for place, shift in enumerate(shifts(bits)):
        words |= (given >> bits * place & 2**bits - 1) << shift
    return in_panels(words)


def _pieces(array: Array) -> list[Array]:
    """Short ones, so that what is computed from a large array takes little memory."""
    return np.array_split(array.ravel(), array.size // _PIECE + 1)


class Scales(Enum):
    """How they, and other floats, are stored. Those of a 16-bit checkpoint fit 16 bits."""

    BFLOAT16 = auto()
    FLOAT16 = auto()
    """Times 1,024, so that no float16 becomes a denormal, which is slow or is taken for 0."""
    FLOAT32 = auto()

    @staticmethod
    def exact_for(scales: Array) -> "Scales":
        pieces = _pieces(scales)
        return next(form for form in Scales if all(map(form.holds, pieces)))

    def holds(self, scales: Array) -> bool:
        restored = self.widened(known(self.narrowed(scales)))
        return isinstance(restored, Known) and np.array_equal(
            restored.array.view(_U32), scales.view(_U32)
        )

    @property
    def dtype(self) -> DType:
        return _F32 if self is Scales.FLOAT32 else _U16

    @property
    def bits(self) -> int:
        return 8 * self.dtype.itemsize

    def narrowed(self, scales: Array) -> Array:
        if self is not Scales.FLOAT32 and scales.size > _PIECE:
            return np.concatenate([*map(self.narrowed, _pieces(scales))]).reshape(scales.shape)
        if self is Scales.BFLOAT16:
            return (scales.view(_U32) >> 16).astype(_U16)
        if self is Scales.FLOAT16:
            with np.errstate(all="ignore"):
                return (
                    np.where(abs(scales) < 2**-24, 0 * scales, 1024 * scales)
                    .astype("f2")
                    .view(_U16)
                )
        return scales

    def widened(self, stored: Expr) -> Expr:
        if self is Scales.BFLOAT16:
            return (stored.astype(_U32) << 16).bits_as(_F32)
        if self is Scales.FLOAT16:
            signed = stored.astype(np.int16).astype(_I32).astype(_U32)
            return (signed << 13 & 0x8FFFE000).bits_as(_F32) * 2.0**102
        return stored


def narrowed_zero_points(zero_points: Array) -> Array:
    """Floats take 16 bits where that is exact."""
    is_half = zero_points.dtype == _F32 and Scales.FLOAT16.holds(zero_points)
    return Scales.FLOAT16.narrowed(zero_points) if is_half else zero_points


def stored_weight(bits: int, word: Expr, shift: Expr) -> Expr:
    return (word >> shift & 2**bits - 1).astype(_I32)


def block_start(zero_point: Expr, input_sum: Expr) -> Expr:
    """What the zero point adds to a block's sum."""
    return (0 - zero_point.astype(_I32)) * input_sum


def with_block(total: Expr, sum: Expr, input_scale: Expr, scale: Expr) -> Expr:
    return fma(sum.astype(_F32), input_scale * scale, total)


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
    scales: Scales
    has_one_zero_point: bool
    levels: SSAValue | None
    zero_point_dtype: DType
    floats: Scales | None
    """How the weights are stored, if they are floats."""

    @staticmethod
    def match(nest: Nest) -> "PackedProduct | None":
        """Its `tables` are left for the caller to check."""
        if len(nest.inputs) not in (INPUT_SCALE, ENDS + 1) or len(nest.extents) != 6:
            return None
        (_, words, per_word), values = nest.extents[3:], [each.value for each in nest.inputs]
        if nest.shape[2:] != (PANEL,) or per_word not in (1, 2, 4, 8, 16):
            return None
        is_quantized, is_uniform = len(values) > INPUT_SCALE, not shape_of(values[ZERO_POINT])
        lookups = (op for op in nest.body.ops if isinstance(op, tensor.ExtractOp | memref.LoadOp))
        levels = next((op.operands[0] for op in lookups), None)
        bits, sizes = 32 // per_word, [dtype_of(each).itemsize for each in values]
        dtypes = (_U8,) if is_quantized else (_U8, _U16, _F32)
        dtype = next((each for each in dtypes if each.itemsize == sizes[ZERO_POINT]), None)
        if dtype is None or (is_quantized and bits > 8):
            return None
        products = (
            PackedProduct(bits, words, is_quantized, scales, is_uniform, levels, dtype, floats)
            for scales in Scales
            if scales.dtype.itemsize == sizes[SCALE]
            for floats in [each for each in Scales if each.bits == bits] or [None]
        )
        return next((each for each in products if each._is_stated_by(nest)), None)

    def _is_stated_by(self, nest: Nest) -> bool:
        if [each.indices for each in nest.inputs] != self.indices:
            return False
        so_far, *elements = (Expr((), each) for each in (self.initial.dtype, *self.dtypes))
        body = to_body([*elements, so_far], self.step(so_far, *elements))
        return is_same_body(nest.body, body) and nest.initial == scalar_attribute(self.initial)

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
        weights = [_U32, _U32, self.zero_point_dtype, self.scales.dtype]
        return [_I8, *weights, _F32, _I32, _U8] if self.is_quantized else [_F32, *weights]

    @property
    def indices(self) -> list[Indices]:
        row, panel, column, block, word, weight = dims(6)
        of_block = panel, block, column
        zero_point = () if self.has_one_zero_point else of_block
        shared = [(row, block, word, weight), (panel, block, word, column), (weight,), zero_point]
        quantized = [(row, block), (row, block), (word, weight)]
        return [*shared, of_block, *quantized * self.is_quantized]

    def real_weight(self, word: Expr, shift: Expr, zero_point: Expr, scale: Expr) -> Expr:
        if self.floats is Scales.FLOAT32:
            return word.bits_as(_F32) * scale
        if self.floats is not None:
            return self.floats.widened((word >> shift).astype(_U16)) * scale
        stored = stored_weight(self.bits, word, shift)
        if self.levels is not None:
            return element_of(self.levels, _F32, stored) * scale
        if zero_point.dtype == _U8:
            return (stored - zero_point.astype(_I32)).astype(_F32) * scale
        form = Scales.FLOAT16 if zero_point.dtype == _U16 else Scales.FLOAT32
        return (stored.astype(_F32) - form.widened(zero_point)) * scale

    def step(self, so_far: Expr, input: Expr, *elements: Expr) -> Expr:
        word, shift, zero_point, stored_scale, *of_input = elements
        scale = self.scales.widened(stored_scale)
        if not self.is_quantized:
            weight = self.real_weight(word, shift, zero_point, scale)
            return fma(input, weight, so_far)
        input_scale, input_sum, ends = of_input
        product = input.astype(_I32) * stored_weight(self.bits, word, shift)
        going_on = so_far + (product.astype(_U64) << 32)
        sum = (going_on >> 32).astype(_I32) + block_start(zero_point, input_sum)
        total = with_block(total_of(so_far), sum, input_scale, scale)
        return where(ends > 0, as_state(total), going_on)
