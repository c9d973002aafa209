"""Spelling alike the sizes that a model's conditions make equal.

Where two sizes must agree, as at a U-Net's skip connection, the importer slices one operand to the
other's size. Once `height // 2` is spelt `2 * (height // 4)` in every type, that slice is no op.
"""

from collections.abc import Callable
from functools import cache, reduce

from qnnc.artifact.sizes import Size, always_holds, is_fixed, replace_atom, terms_of
from qnnc.dialects import nn
from qnnc.dialects.program import Program
from qnnc.dialects.tensors import shape_of


def common_spelling(program: Program) -> Callable[[int], int]:
    """Each size keeps its value, but an op's shapes may no longer follow from each other."""
    conditions, replacements = [0, *program.conditions], list[tuple[Size, int]]()

    def respelt(size: int) -> int:
        return reduce(lambda so_far, each: replace_atom(so_far, *each), replacements, size)

    def is_zero(size: int) -> bool:
        return all(any(always_holds(side - each) for each in conditions) for side in (size, -size))

    slices = (op for op in program.steps if isinstance(op, nn.SliceOp))
    pairs = (
        pair for op in slices for pair in zip(*map(shape_of, (op.input, op.result)), strict=True)
    )
    for difference in dict.fromkeys(old - new for old, new in pairs):
        if not is_fixed(difference) and is_zero(difference):
            replacements += _solutions(respelt(difference))[:1]
    return cache(respelt)


def _solutions(zero: int) -> list[tuple[Size, int]]:
    """Each symbol or quotient that is then equal to a sum of the others, with that sum."""
    found: list[tuple[Size, int]] = []
    for monomial, coefficient in terms_of(zero):
        if len(monomial) == abs(coefficient) == 1:
            atom = Size(((monomial, 1),))
            rest = atom - zero * coefficient
            is_sum = all(each > 0 and monomial[0] not in own for own, each in terms_of(rest) if own)
            found += [(atom, rest)] * (is_sum and not is_fixed(rest))
    return found
