"""The instructions whose result is a function of one thread's operands."""

import operator
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from qnnc.runtime.emulation.ptx.memory import Array
from qnnc.runtime.emulation.ptx.threads import TYPES

_PRED, _U32 = TYPES["pred"], TYPES["u32"]


class Formula(NamedTuple):
    function: Callable[..., Array]
    operands: tuple[np.dtype, ...]


def find_formula(opcode: str, modifiers: tuple[str, ...]) -> Formula | None:
    """Every modifier must be understood: one that is not could change the result."""
    types = [TYPES[each] for each in modifiers if each in TYPES]
    options = tuple(each for each in modifiers if each not in TYPES)
    if len(types) == 2:
        return _with_two_types(opcode, options, *types)
    if len(types) == 1:
        return _with_one_type(opcode, options, types[0])
    if modifiers in (("s16x2",), ("u16x2",)) and opcode in ("add", "min", "max"):
        half, function = TYPES[modifiers[0][:3]], _ON_INTEGERS[opcode, ()][0]
        return Formula(
            lambda a, b: function(_split(a, half), _split(b, half)).view(_U32).ravel(), (_U32,) * 2
        )
    return None


def _with_one_type(opcode: str, options: tuple[str, ...], dtype: np.dtype) -> Formula | None:
    table = _ON_FLOATS if dtype.kind == "f" else _ON_INTEGERS
    if (opcode, options) in table and (opcode != "fma" or dtype == np.float32):
        function, count = table[opcode, options]
        return Formula(function, (dtype,) * count)
    wide = np.dtype(f"{dtype.kind}{min(2 * dtype.itemsize, 8)}") if dtype != _PRED else dtype
    match opcode, options:
        case "selp", ():
            return Formula(lambda a, b, chooses_a: np.where(chooses_a, a, b), (dtype, dtype, _PRED))
        case "setp", (comparison,) if test := _comparison(comparison, dtype):
            return Formula(test, (dtype, dtype))
        case (("shl" | "shr"), ()):
            return Formula(_shift_left if opcode == "shl" else _shift_right, (dtype, _U32))
        case "mul", ("wide",):
            return Formula(lambda a, b: a.astype(wide) * b, (dtype, dtype))
        case "mad", ("wide",):
            return Formula(lambda a, b, c: a.astype(wide) * b + c, (dtype, dtype, wide))
        case "bfe", ():
            return Formula(_extract_bits, (dtype, _U32, _U32))
        case "bfi", ():
            return Formula(_insert_bits, (dtype, dtype, _U32, _U32))
        case "shf", (("l" | "r") as direction, ("wrap" | "clamp") as mode):
            return Formula(lambda *operands: _funnel_shift(direction, mode, *operands), (_U32,) * 3)
    return None


def _with_two_types(
    opcode: str, options: tuple[str, ...], first: np.dtype, second: np.dtype
) -> Formula | None:
    if (opcode, options) == ("dp4a", ()):
        return Formula(_dot4, (first, second, TYPES["s32"]))
    if opcode != "cvt":
        return None
    rounding = _TO_INTEGRAL.get(options[0]) if len(options) == 1 else None
    if second.kind == "f" and rounding:
        if first.kind == "f":
            return Formula(rounding, (second,))
        return Formula(lambda a: _saturate(rounding(a), first), (second,))
    may_round = first.kind == "f" and (second.kind != "f" or first.itemsize < second.itemsize)
    if options == (("rn",) if may_round else ()) and (second.kind != "f" or first.kind == "f"):
        return Formula(lambda a: a.astype(first), (second,))
    return None


def _comparison(name: str, dtype: np.dtype) -> Callable[[Array, Array], Array] | None:
    def unordered(a: Array, b: Array) -> Array:
        return np.isnan(a) | np.isnan(b)

    if dtype.kind != "f":
        return _COMPARISONS.get({"lo": "lt", "ls": "le", "hi": "gt", "hs": "ge"}.get(name, name))
    if name in ("nan", "num"):
        return unordered if name == "nan" else lambda a, b: ~unordered(a, b)
    if (test := _COMPARISONS.get(name.removesuffix("u"))) is None:
        return None
    if name.endswith("u"):
        return lambda a, b: test(a, b) | unordered(a, b)
    return lambda a, b: test(a, b) & ~unordered(a, b)


def _split(words: Array, dtype: np.dtype | str) -> Array:
    return np.ascontiguousarray(words).view(dtype).reshape(len(words), -1)


def _dot4(a: Array, b: Array, total: Array) -> Array:
    lhs, rhs = (_split(each, f"{each.dtype.kind}1") for each in (a, b))
    products = np.multiply(lhs, rhs, dtype=np.int32)
    return total + products[:, 0] + products[:, 1] + products[:, 2] + products[:, 3]


def _permute(a: Array, b: Array, selector: Array) -> Array:
    """Each nibble picks one of the eight bytes, or with its top bit that byte's sign."""
    sources = np.stack([a, b], axis=1).view(np.uint8)
    if selector.strides == (0,):
        nibbles = selector[0] >> np.arange(0, 16, 4) & 15
        picked = sources[:, nibbles & 7]
    else:
        nibbles = selector[:, None] >> np.arange(0, 16, 4) & 15
        picked = np.take_along_axis(sources, nibbles & 7, axis=1)
    if (nibbles & 8).any():
        picked = np.where(nibbles & 8, (picked.view(np.int8) >> 7).view(np.uint8), picked)
    return np.ascontiguousarray(picked).view(np.uint32).ravel()


def _shift_left(a: Array, count: Array) -> Array:
    # NumPy, like PTX, shifts everything out when the count is the width or more.
    return a << np.minimum(count, 64).astype(a.dtype)


def _shift_right(a: Array, count: Array) -> Array:
    return a >> np.minimum(count, 64).astype(a.dtype)


def _funnel_shift(direction: str, mode: str, low: Array, high: Array, count: Array) -> Array:
    count = (count & 31 if mode == "wrap" else np.minimum(count, 32)).astype(np.uint64)
    both = high.astype(np.uint64) << 32 | low
    return (both << count >> 32 if direction == "l" else both >> count).astype(np.uint32)


def _extract_bits(a: Array, start: Array, length: Array) -> Array:
    spare = 8 * a.itemsize - np.minimum(length & 255, 8 * a.itemsize)
    field = _shift_right(_shift_left(_shift_right(a, start & 255), spare), spare)
    return np.where(length & 255, field, 0)


def _insert_bits(field: Array, into: Array, start: Array, length: Array) -> Array:
    mask = _shift_left(~_shift_left(~np.zeros_like(into), length & 255), start & 255)
    return into & ~mask | _shift_left(field, start & 255) & mask


def _multiply_high(a: Array, b: Array) -> Array:
    wide = object if a.itemsize == 8 else f"{a.dtype.kind}8"
    return (a.astype(wide) * b.astype(wide) >> 8 * a.itemsize).astype(a.dtype)


def _divide(a: Array, b: Array) -> Array:
    return (a - np.fmod(a, b)) // b


def _saturate(integral: Array, dtype: np.dtype) -> Array:
    """NaN becomes 0."""
    limits, exact = np.iinfo(dtype), np.nan_to_num(integral.astype(np.float64))
    is_over = exact >= float(limits.max + 1)
    inside = np.where(is_over, 0, np.maximum(exact, limits.min)).astype(dtype)
    return np.where(is_over, dtype.type(limits.max), inside)


def _fused_multiply_add(a: Array, b: Array, c: Array) -> Array:
    """The product is exact in float64. A sum that is rounded to odd can be rounded again safely."""
    product = a.astype(np.float64) * b
    total = product + c
    part = total - product
    error = (product - (total - part)) + (c - part)
    is_wrong_way = np.isfinite(total) & (error != 0) & (total.view(np.uint64) & 1 == 0)
    return np.where(is_wrong_way, np.nextafter(total, error * np.inf), total).astype(np.float32)


def _extreme(choose: Callable[[Array, Array], Array], is_max: bool) -> Callable[..., Array]:
    """PTX orders -0 below +0."""

    def extreme(a: Array, b: Array) -> Array:
        return np.where(a == b, np.where(np.signbit(a) == is_max, b, a), choose(a, b))

    return extreme


_Table = dict[tuple[str, tuple[str, ...]], tuple[Callable[..., Array], int]]

_TO_INTEGRAL = {"rni": np.rint, "rzi": np.trunc, "rmi": np.floor, "rpi": np.ceil}
_COMPARISONS = {name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}
_ON_INTEGERS: _Table = {
    ("add", ()): (np.add, 2),
    ("sub", ()): (np.subtract, 2),
    ("mul", ("lo",)): (np.multiply, 2),
    ("mul", ("hi",)): (_multiply_high, 2),
    ("mad", ("lo",)): (lambda a, b, c: a * b + c, 3),
    ("div", ()): (_divide, 2),
    ("rem", ()): (np.fmod, 2),
    ("neg", ()): (np.negative, 1),
    ("abs", ()): (np.abs, 1),
    ("min", ()): (np.minimum, 2),
    ("max", ()): (np.maximum, 2),
    ("min", ("relu",)): (lambda a, b: np.maximum(np.minimum(a, b), 0), 2),
    ("max", ("relu",)): (lambda a, b: np.maximum(np.maximum(a, b), 0), 2),
    ("and", ()): (np.bitwise_and, 2),
    ("or", ()): (np.bitwise_or, 2),
    ("xor", ()): (np.bitwise_xor, 2),
    ("not", ()): (np.invert, 1),
    ("prmt", ()): (_permute, 3),
}
# Without `.rn`, PTX lets the assembler fuse a sum with a product, so those forms are left out.
_ON_FLOATS: _Table = {
    ("add", ("rn",)): (np.add, 2),
    ("sub", ("rn",)): (np.subtract, 2),
    ("mul", ("rn",)): (np.multiply, 2),
    ("div", ("rn",)): (np.divide, 2),
    ("fma", ("rn",)): (_fused_multiply_add, 3),
    ("rcp", ("rn",)): (np.reciprocal, 1),
    ("sqrt", ("rn",)): (np.sqrt, 1),
    ("neg", ()): (np.negative, 1),
    ("abs", ()): (np.abs, 1),
    ("copysign", ()): (lambda sign, a: np.copysign(a, sign), 2),
    ("min", ()): (_extreme(np.fmin, False), 2),
    ("max", ()): (_extreme(np.fmax, True), 2),
    ("min", ("NaN",)): (_extreme(np.minimum, False), 2),
    ("max", ("NaN",)): (_extreme(np.maximum, True), 2),
}
