"""Sizes that are known only when a model runs.

A `Size` is a polynomial over the inputs' symbols, and stands wherever an `int` does in a shape.
Equality means equal for all inputs, so `size != 1` holds for a size that may turn out to be 1.
A question whose answer depends on the inputs raises `SizeNeeded`, so code that was written for
integers is either right for sizes too, or makes the compiler specialize the model.
"""

from qnnc.artifact.sizes.algebra import (
    MAX_SIZE,
    OR_0,
    Monomial,
    Quotient,
    Size,
    SizeNeeded,
    always_holds,
    bounds,
    evaluate,
    has_quotients,
    is_fixed,
    may_be_0,
    may_be_empty,
    may_hold,
    period_of,
    replace_atom,
    substitute,
    symbol,
    symbols_of,
    terms_of,
    unit_of,
)
from qnnc.artifact.sizes.estimates import NEAR, TYPICAL_SIZE, estimate, usual_value
from qnnc.artifact.sizes.ranges import count_of, sized_range, whole_range
from qnnc.artifact.sizes.text import (
    parse_size,
    placing_symbols,
    spell_condition,
    unmarked,
    with_places,
)

__all__ = [
    "MAX_SIZE",
    "NEAR",
    "OR_0",
    "TYPICAL_SIZE",
    "Monomial",
    "Quotient",
    "Size",
    "SizeNeeded",
    "always_holds",
    "bounds",
    "count_of",
    "estimate",
    "evaluate",
    "has_quotients",
    "is_fixed",
    "may_be_0",
    "may_be_empty",
    "may_hold",
    "parse_size",
    "period_of",
    "placing_symbols",
    "replace_atom",
    "sized_range",
    "spell_condition",
    "substitute",
    "symbol",
    "symbols_of",
    "terms_of",
    "unit_of",
    "unmarked",
    "usual_value",
    "whole_range",
    "with_places",
]
