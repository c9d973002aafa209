"""Bounds on sizes, of which the larger can be taken though the sizes cannot be compared."""

from collections import Counter
from collections.abc import Iterable
from fractions import Fraction
from functools import lru_cache
from math import ceil, prod

from qnnc.artifact.sizes import Quotient, symbol, terms_of

_PARTS = 2**20
"""A coefficient counts in these parts of one."""

UpperBound = Counter[tuple[str, ...]]
"""The coefficient of each product of symbols. `+` bounds a sum, and `|` the larger of two."""


@lru_cache(maxsize=1024)
def upper_bound(size: int) -> UpperBound:
    """It has no quotients and no negative terms. It must not be changed."""
    return UpperBound({names: ceil(each * _PARTS) for names, each in _unrounded(size).items()})


def whole_units(bound: UpperBound, unit: int = 1) -> int:
    """The bound divided by `unit`, and rounded down."""
    return _whole_units(frozenset(bound.items()), unit)


@lru_cache(maxsize=1024)
def _whole_units(terms: Iterable[tuple[tuple[str, ...], int]], unit: int) -> int:
    return sum(each * prod(map(symbol, names)) for names, each in terms) // (unit * _PARTS)


def _unrounded(size: int) -> dict[tuple[str, ...], Fraction]:
    total: dict[tuple[str, ...], Fraction] = {}
    for monomial, coefficient in terms_of(size):
        terms = [((), Fraction(coefficient))] if coefficient > 0 else []
        for atom in monomial:
            factor = _of_atom(atom).items()
            terms = [((*ours, *theirs), a * b) for ours, a in terms for theirs, b in factor]
        for names, each in terms:
            total[key] = total.get(key := tuple(sorted(names)), 0) + each
    return total


def _of_atom(atom: str | Quotient) -> dict[tuple[str, ...], Fraction]:
    if isinstance(atom, str):
        return {(atom,): Fraction(1)}
    return {names: each / atom.divisor for names, each in _unrounded(atom.dividend).items()}


def growing_bound(size: int) -> int:
    """A size that is no less, and that grows with each symbol."""
    return whole_units(upper_bound(size))
