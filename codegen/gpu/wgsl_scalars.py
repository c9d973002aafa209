"""One lane's arithmetic in WGSL.

WGSL has no narrow integers, so those are `u32` with zeros above their bits. An index is a `u32`
too, and a signed op reinterprets its operands.
"""

import struct

from xdsl.dialects import arith, math, vector
from xdsl.dialects.builtin import AnyFloat, IndexType, IntegerType
from xdsl.ir import Attribute, Operation

from qnnc.errors import ModelError

_INFIX: dict[type[Operation], str] = {
    arith.AddiOp: "+",
    arith.SubiOp: "-",
    arith.MuliOp: "*",
    arith.DivUIOp: "/",
    arith.RemUIOp: "%",
    arith.AndIOp: "&",
    arith.OrIOp: "|",
    arith.XOrIOp: "^",
    arith.AddfOp: "+",
    arith.SubfOp: "-",
    arith.MulfOp: "*",
    arith.DivfOp: "/",
}
_FUNCTIONS: dict[type[Operation], str] = {
    arith.MaxUIOp: "max",
    arith.MinUIOp: "min",
    math.SqrtOp: "sqrt",
    vector.FMAOp: "fma",
}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}


def bits_of(type: Attribute) -> int:
    if isinstance(type, IntegerType | AnyFloat):
        return type.bitwidth
    if isinstance(type, IndexType):
        return 32
    raise ModelError(f"{type} is not a type of the loops stage")


def name_of(type: Attribute) -> str:
    if isinstance(type, AnyFloat):
        return f"f{type.bitwidth}"
    return "bool" if bits_of(type) == 1 else _unsigned(type)


def constant(value: float, type: Attribute) -> str:
    """A float is spelt by its bits, because no literal is infinite."""
    bits = bits_of(type)
    if isinstance(type, AnyFloat):
        value = int.from_bytes(struct.pack(">f" if bits == 32 else ">d", value))
    if bits == 1:
        return "true" if value else "false"
    return from_bits(f"{int(value) % 2**bits}{'lu' if bits == 64 else 'u'}", type)


def to_bits(value: str, type: Attribute) -> str:
    if bits_of(type) == 1:
        return f"u32({value})"
    return f"bitcast<{_unsigned(type)}>({value})" if isinstance(type, AnyFloat) else value


def from_bits(bits: str, type: Attribute) -> str:
    return f"bitcast<{name_of(type)}>({bits})" if isinstance(type, AnyFloat) else bits


def compute(op: Operation, type: Attribute, a: str, *rest: str) -> str:
    if symbol := _INFIX.get(op.__class__):
        return _wrapped(f"{a} {symbol} {rest[0]}", type)
    if function := _FUNCTIONS.get(op.__class__):
        return f"{function}({', '.join((a, *rest))})"
    match op, rest:
        case arith.ShLIOp(), (b,):
            return _wrapped(f"{a} << u32({b})", type)
        case arith.ShRUIOp(), (b,):
            return f"{a} >> u32({b})"
        case arith.ShRSIOp(), (b,):
            return _from_signed(f"{_signed(a, type)} >> u32({b})", type)
        case arith.DivSIOp(), (b,):
            return _from_signed(f"{_signed(a, type)} / {_signed(b, type)}", type)
        case arith.MaxSIOp() | arith.MinSIOp(), (b,):
            function = "max" if isinstance(op, arith.MaxSIOp) else "min"
            return _from_signed(f"{function}({_signed(a, type)}, {_signed(b, type)})", type)
        case arith.MaximumfOp() | arith.MinimumfOp(), (b,):
            relation, joins = (">", "&") if isinstance(op, arith.MaximumfOp) else ("<", "|")
            tie = from_bits(f"{to_bits(a, type)} {joins} {to_bits(b, type)}", type)  # -0 or +0
            ordered = f"select(select({b}, {a}, {a} {relation} {b}), {tie}, {a} == {b})"
            return f"select(select({ordered}, {b}, {_is_nan(b, type)}), {a}, {_is_nan(a, type)})"
    raise ModelError(f"{op.name} is not an op of the loops stage")


def compare(predicate: str, type: Attribute, a: str, b: str) -> str:
    if predicate == "oeq" and a == b:  # a driver may assume that every float equals itself
        return f"!{_is_nan(a, type)}"
    if predicate.startswith("s") and bits_of(type) == 64:
        # Mesa 22 compares a sign-extended value with a constant as if both were unsigned.
        a, b = (f"({each} ^ {2**63}lu)" for each in (a, b))
    elif predicate.startswith("s"):
        a, b = _signed(a, type), _signed(b, type)
    return f"({a} {_RELATIONS[predicate[-2:]]} {b})"


def cast(kind: str, old: Attribute, new: Attribute, a: str) -> str:
    """As the LLVM instruction `kind` does."""
    width = max(bits_of(new), 32)
    if kind in ("sext", "fptosi"):
        return _from_signed(f"i{width}({_signed(a, old) if kind == 'sext' else a})", new)
    return _wrapped(f"{name_of(new)}({_signed(a, old) if kind == 'sitofp' else a})", new)


def _unsigned(type: Attribute) -> str:
    return f"u{max(bits_of(type), 32)}"


def _wrapped(value: str, type: Attribute) -> str:
    bits = bits_of(type)
    return f"({value}) & {2**bits - 1}u" if 1 < bits < 32 else value


def _signed(value: str, type: Attribute) -> str:
    if (bits := bits_of(type)) >= 32:
        return f"bitcast<i{bits}>({value})"
    return f"(bitcast<i32>({to_bits(value, type)} << {32 - bits}u) >> {32 - bits}u)"


def _from_signed(value: str, type: Attribute) -> str:
    return _wrapped(f"bitcast<{_unsigned(type)}>({value})", type)


def _is_nan(value: str, type: Attribute) -> str:
    infinity = "0x7F800000u" if bits_of(type) == 32 else "0x7FF0000000000000lu"
    return f"(({to_bits(value, type)} << 1u) > ({infinity} << 1u))"
