"""Affine index expressions, taken apart into strides."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cache

from xdsl.ir.affine import (
    AffineBinaryOpExpr,
    AffineBinaryOpKind,
    AffineConstantExpr,
    AffineDimExpr,
    AffineExpr,
)

Indices = tuple[AffineExpr, ...]
ZERO = AffineExpr.constant(0)


@cache
def dims(count: int, start: int = 0) -> Indices:
    return tuple(map(AffineExpr.dimension, range(start, start + count)))


def times(index: AffineExpr, factor: int) -> AffineExpr:
    return index if factor == 1 else index * factor


def substitute(indices: Iterable[AffineExpr], replacements: Sequence[AffineExpr]) -> Indices:
    """Replace each dimension `d` by `replacements[d]`."""
    return tuple(index.replace_dims_and_symbols(replacements, ()) for index in indices)


def position(index: AffineExpr) -> int | None:
    """The dimension that an index is, if it is no more than that."""
    return index.position if isinstance(index, AffineDimExpr) else None


def used_dims(indices: Iterable[AffineExpr]) -> set[int]:
    return {dim for index in indices for dim in index.used_dims()}


def inverse(permutation: Sequence[int]) -> list[int]:
    return sorted(range(len(permutation)), key=permutation.__getitem__)


@dataclass
class Linear:
    """`constant + sum(strides[d] * d) + sum(factor * term)`; a term is a quotient or remainder."""

    constant: int = 0
    strides: Counter[int] = field(default_factory=Counter)
    terms: list[tuple[int, AffineExpr]] = field(default_factory=list)

    @staticmethod
    def of(indices: Sequence[AffineExpr], factors: Sequence[int], constant: int = 0) -> "Linear":
        """`constant + sum(factor * index)`."""
        linear = Linear(constant)
        for index, factor in zip(indices, factors, strict=True):
            linear._add(index, factor)
        return linear

    def _add(self, index: AffineExpr, factor: int) -> None:
        match index:
            case AffineConstantExpr(value):
                self.constant += factor * value
            case AffineDimExpr(dim):
                self.strides[dim] += factor
            case AffineBinaryOpExpr(AffineBinaryOpKind.Add, lhs, rhs):
                self._add(lhs, factor)
                self._add(rhs, factor)
            case AffineBinaryOpExpr(AffineBinaryOpKind.Mul, lhs, AffineConstantExpr(value)):
                self._add(lhs, factor * value)
            case _:
                self.terms.append((factor, index))

    @property
    def irregular_dims(self) -> set[int]:
        """The dimensions along which no stride holds."""
        return used_dims(term for _, term in self.terms)
