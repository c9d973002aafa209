"""Numbers that stand for sizes in heuristics."""

import re
from functools import lru_cache

from qnnc.artifact.sizes.algebra import OR_0, Size, evaluate, symbols_of

TYPICAL_SIZE = 32
NEAR = "_near_"


@lru_cache(maxsize=1024, typed=True)
def estimate(size: int, each: int = TYPICAL_SIZE) -> int:
    """A number for heuristics, which may decide how fast code is but never what it computes.

    A symbol counts as `each`, unless its name has its usual value, as `s2_near_224` has.
    """
    if not isinstance(size, Size):
        return size
    return max(1, evaluate(size, {name: usual_value(name) or each for name in symbols_of(size)}))


def usual_value(name: str) -> int | None:
    found = re.fullmatch(rf"s\d+{NEAR}([0-9]{{1,9}})({OR_0})?", name)
    return int(found[1]) if found else None
