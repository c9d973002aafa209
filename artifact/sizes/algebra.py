"""Polynomials over symbols: their arithmetic, and the bounds by which they compare."""

import operator
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from keyword import iskeyword
from math import gcd, lcm, prod
from numbers import Rational, Real
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn, Self

from qnnc.errors import UnsupportedError

MAX_SIZE = 2**31 - 1
"""Each symbol is from 1 to this."""
OR_0 = "_or_0"
"""A symbol whose name ends so may be 0 too."""
_LONGEST_PERIOD = 1024
_LONGEST = 4096
"""In symbols and numbers. Repeated products would make a formula grow exponentially."""

_StandsForInt = int if TYPE_CHECKING else object


class SizeNeeded(UnsupportedError):
    """The model can be compiled only once one of `symbols` is fixed."""

    def __init__(self, message: str, symbols: Iterable[str] = ()) -> None:
        super().__init__(message.replace(OR_0, ""))
        self.symbols = frozenset(name.removesuffix(OR_0) for name in symbols)
        self.culprit: str | None = None

    def blame(self, culprit: str | None) -> Self:
        """Says which node needs it, unless that is known."""
        if culprit and not self.culprit:
            self.culprit, self.args = culprit, (f"{culprit}: {self}",)
        return self

    @classmethod
    def of(cls, *sizes: int) -> Self:
        symbols = symbols_of(*sizes)
        return cls(f"{' or '.join(map(repr, sorted(symbols)))} must be known to compile", symbols)


class Quotient(NamedTuple):
    """Rounded down. The dividend is never negative."""

    dividend: "Size"
    divisor: int


Monomial = tuple[str | Quotient, ...]
_Terms = tuple[tuple[Monomial, int], ...]


class Size(_StandsForInt):
    """Immutable. Arithmetic whose result is constant gives a plain `int`."""

    __array_ufunc__ = None  # so that NumPy's integers leave arithmetic to the methods here

    terms: _Terms
    """Highest degree first."""

    def __new__(cls, terms: _Terms) -> Self:
        size = super().__new__(cls)
        size.terms = terms
        return size

    def __reduce__(self) -> tuple[Any, ...]:
        return Size, (self.terms,)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Size) and self.terms == other.terms

    def __hash__(self) -> int:
        return hash(self.terms)

    def __add__(self, other: Any) -> Any:
        if (terms := _terms(other)) is None:
            return self._need() if isinstance(other, Real) else NotImplemented
        return _sum(self.terms, terms)

    def __mul__(self, other: Any) -> Any:
        if (terms := _terms(other)) is None:
            return self._need() if isinstance(other, Real) else NotImplemented
        if len(self.terms) * len(terms) > _LONGEST:
            raise SizeNeeded.of(self, other)
        return _product(self.terms, terms)

    __radd__, __rmul__ = __add__, __mul__

    def __neg__(self) -> int:
        return self * -1

    def __sub__(self, other: Any) -> Any:
        return self + -other if isinstance(other, Real) else NotImplemented

    def __rsub__(self, other: Any) -> Any:
        return -self + other

    def __floordiv__(self, other: Any) -> Any:
        if _terms(other) is None:
            return NotImplemented
        return (
            _divide_exactly(self, other) if isinstance(other, Size) else _divide(self, int(other))
        )

    def __rfloordiv__(self, other: int) -> int:
        return _divide_exactly(other, self)

    def __mod__(self, other: Any) -> Any:
        return NotImplemented if _terms(other) is None else self - self // other * other

    def __rmod__(self, other: int) -> int:
        return other - other // self * self

    def __divmod__(self, other: int) -> tuple[int, int]:
        return self // other, self % other

    def __rdivmod__(self, other: int) -> tuple[int, int]:
        return other // self, other % self

    def __ge__(self, other: int) -> bool:
        if _terms(other) is None:
            self._need()
        low, high = bounds(self - other)
        if low < 0 <= high:
            raise SizeNeeded.of(self, other)
        return low >= 0

    def __gt__(self, other: int) -> bool:
        return self >= other + 1

    def __le__(self, other: int) -> bool:
        return not self > other

    def __lt__(self, other: int) -> bool:
        return not self >= other

    def _need(self, *_: object) -> NoReturn:
        raise SizeNeeded.of(self)

    __index__ = __int__ = __float__ = __truediv__ = __rtruediv__ = bit_length = _need
    __pow__ = __rpow__ = __abs__ = _need
    numerator = denominator = property(_need)  # pyright: ignore[reportIncompatibleMethodOverride]

    @property
    def name(self) -> str | None:
        """The symbol that this is, if it is no more than that."""
        match self.terms:
            case (((str(name),), 1),):
                return name
        return None

    @cached_property
    def _length(self) -> int:
        atoms = (atom for monomial, _ in self.terms for atom in monomial)
        return len(self.terms) + sum(
            1 if isinstance(atom, str) else 1 + atom.dividend._length for atom in atoms
        )

    @cached_property
    def _text(self) -> str:
        def factor(atom: str | Quotient) -> str:
            if isinstance(atom, str):
                is_plain = atom.isascii() and atom.isidentifier() and not iskeyword(atom)
                return atom if is_plain else ascii(atom)
            dividend = atom.dividend if atom.dividend.name is not None else f"({atom.dividend})"
            return f"({dividend} // {atom.divisor})"

        text = ""
        for monomial, coefficient in sorted(self.terms, key=lambda term: term[1] < 0):
            factors = [str(abs(coefficient))] if abs(coefficient) != 1 or not monomial else []
            text += " - " if coefficient < 0 else " + "
            text += " * ".join([*factors, *map(factor, monomial)])
        return text.removeprefix(" + ").lstrip()

    def __repr__(self) -> str:
        return self._text

    __str__ = __repr__

    def __format__(self, spec: str) -> str:
        return self._text


Rational.register(Size)  # so that a `Fraction` asks for its value


def symbol(name: str) -> Size:
    return Size((((name,), 1),))


def is_fixed(*sizes: int) -> bool:
    return Size not in map(type, sizes)


def may_be_0(size: int) -> bool:
    """Of an axis. One that no symbol can make empty is held above 0 by a condition."""
    if not isinstance(size, Size):
        return size == 0
    return any(name.endswith(OR_0) for name in symbols_of(size)) and bounds(size)[0] <= 0


def may_be_empty(shape: Sequence[int]) -> bool:
    return any(map(may_be_0, shape))


def has_quotients(size: int) -> bool:
    return any(type(atom) is Quotient for monomial, _ in terms_of(size) for atom in monomial)


def symbols_of(*sizes: int) -> set[str]:
    atoms = (atom for size in sizes for monomial, _ in terms_of(size) for atom in monomial)
    return {
        name
        for atom in atoms
        for name in ([atom] if isinstance(atom, str) else symbols_of(atom.dividend))
    }


def evaluate(size: int, values: Mapping[str, Any]) -> Any:
    """With each symbol replaced by its value, which may be anything that has +, * and //."""
    if not isinstance(size, Size):
        return size
    # In plain loops, since each step of a decoder has new sizes, and evaluates hundreds of terms.
    total: Any = None
    for monomial, coefficient in size.terms:
        term: Any = None
        for atom in monomial:
            is_named = isinstance(atom, str)
            factor = values[atom] if is_named else evaluate(atom.dividend, values) // atom.divisor
            term = factor if term is None else term * factor
        if term is None or coefficient != 1:
            term = coefficient if term is None else term * coefficient
        total = term if total is None else total + term
    return total


def substitute(size: int, values: Mapping[str, int]) -> int:
    """Symbols without a value stay."""
    return evaluate(size, {name: values.get(name, symbol(name)) for name in symbols_of(size)})


def replace_atom(size: int, atom: Size, other: int) -> int:
    """With a symbol or a quotient replaced where it is a factor, but not within dividends."""
    factors = (
        (
            each,
            [other if (((own,), 1),) == atom.terms else Size((((own,), 1),)) for own in monomial],
        )
        for monomial, each in terms_of(size)
    )
    return sum(prod(own, start=each) for each, own in factors)


def bounds(size: int, limits: Mapping[str, int] | None = None) -> tuple[int, int]:
    """The size is within these for all inputs, or for those within some symbols' `limits`."""

    if not limits and (exact := _periodic_bounds(size)):
        return exact

    def of_atom(atom: str | Quotient) -> tuple[int, ...]:
        if isinstance(atom, str):
            return int(not atom.endswith(OR_0)), (limits or {}).get(atom, MAX_SIZE)
        return tuple(end // atom.divisor for end in bounds(atom.dividend, limits))

    ends = [
        sorted(map(prod, zip((coefficient, coefficient), *map(of_atom, monomial), strict=True)))
        for monomial, coefficient in terms_of(size)
    ]
    return sum(low for low, _ in ends), sum(high for _, high in ends)


@lru_cache(maxsize=4096)
def _periodic_bounds(size: int) -> tuple[int, int] | None:
    """Exact ones, where terms cancel as in `n - 2 * (n // 2)`."""
    if len({each > 0 for monomial, each in terms_of(size) if monomial}) < 2:
        return None
    (name, *others), period = symbols_of(size), period_of(size)
    if others or period is None:
        return None
    ends = (*range(not name.endswith(OR_0), period + 1), *range(MAX_SIZE - period, MAX_SIZE + 1))
    values = [evaluate(size, {name: each}) for each in ends]
    return min(values), max(values)


def period_of(size: int) -> int | None:
    """A step of its symbols by which the size grows evenly, if there is a short one."""
    period = 1
    for monomial, _ in terms_of(size):
        if len(monomial) > 1:
            return None
        if monomial and isinstance(atom := monomial[0], Quotient):
            period = lcm(period, atom.divisor * (period_of(atom.dividend) or _LONGEST_PERIOD))
    return period if period <= _LONGEST_PERIOD else None


def may_hold(condition: int) -> bool:
    """A condition is a size that must not be negative."""
    return bounds(condition)[1] >= 0


def always_holds(condition: int) -> bool:
    return bounds(condition)[0] >= 0


def negative_terms(size: int) -> int:
    return _collect(term for term in terms_of(size) if term[1] < 0)


def unit_of(size: int) -> tuple[int, int]:
    """The largest integer factor of a size, and the other factor."""
    count = gcd(*(coefficient for _, coefficient in terms_of(size)))
    return count, size // count


def terms_of(size: int) -> _Terms:
    return _terms(size) or ()


def _terms(value: object) -> _Terms | None:
    if isinstance(value, Size):
        return value.terms
    try:
        return (((), operator.index(value)),)  # pyright: ignore[reportArgumentType]
    except TypeError:
        return None


def _collect(terms: Iterable[tuple[Monomial, int]]) -> int:
    sums = Counter[Monomial]()
    for monomial, coefficient in terms:
        sums[tuple(sorted(monomial, key=repr))] += coefficient
    kept = [term for term in sums.items() if term[1]]
    if not any(monomial for monomial, _ in kept):
        return sums[()]
    size = Size(tuple(sorted(kept, key=lambda term: (-len(term[0]), [*map(repr, term[0])]))))
    if size._length > _LONGEST:
        raise SizeNeeded.of(size)
    return size


@lru_cache(maxsize=1024)  # a model's layers repeat their sizes
def _sum(lhs: _Terms, rhs: _Terms) -> int:
    return _collect([*lhs, *rhs])


@lru_cache(maxsize=1024)
def _product(lhs: _Terms, rhs: _Terms) -> int:
    return _collect((ours + theirs, a * b) for ours, a in lhs for theirs, b in rhs)


@lru_cache(maxsize=1024)
def _divide(size: Size, divisor: int) -> int:
    if divisor < 0:
        return -size // -divisor
    uneven = [each for monomial, each in size.terms if monomial and each % divisor]
    if uneven and max(uneven) < 0:
        return -((divisor - 1 - size) // divisor)
    whole = _collect((monomial, coefficient // divisor) for monomial, coefficient in size.terms)
    rest = size - whole * divisor
    if not isinstance(rest, Size):
        return whole
    common = gcd(divisor, *(coefficient for monomial, coefficient in rest.terms if monomial))
    rest = _collect((monomial, coefficient // common) for monomial, coefficient in rest.terms)
    assert isinstance(rest, Size)
    match [term for term in rest.terms if term[0]]:
        case [((Quotient(dividend, inner),), 1)]:  # (a // b + c) // d is (a + b c) // (b d)
            constant = rest - dividend // inner
            return whole + (dividend + inner * constant) // (inner * divisor // common)
    return whole + Size((((Quotient(rest, divisor // common),), 1),))


def _divide_exactly(dividend: int, divisor: Size) -> int:
    """Long division, which must leave nothing over."""
    (leading, factor), quotient, rest = divisor.terms[0], 0, dividend
    while rest != 0:
        monomial, coefficient = rest.terms[0] if isinstance(rest, Size) else ((), rest)
        if coefficient % factor or not Counter(leading) <= Counter(monomial):
            raise SizeNeeded.of(dividend, divisor)
        atoms = tuple((Counter(monomial) - Counter(leading)).elements())
        step = _collect([(atoms, coefficient // factor)])
        quotient, rest = quotient + step, rest - step * divisor
    return quotient
