"""Dot-product instructions, one record each. Packing, tiles and tests all derive from these."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class DotProduct:
    """Each of `lanes` i32 sums gains `depth` products, and wraps. None of these saturates."""

    name: str
    lanes: int
    depth: int
    lhs: type[np.integer[Any]]
    rhs: type[np.integer[Any]]
    intrinsic: str | None
    """Takes the lhs, repeated for every lane, and the rhs. With None, plain IR says the same."""

    def evaluate(self, sums: NDArray[Any], lhs: NDArray[Any], rhs: NDArray[Any]) -> NDArray[Any]:
        """The instruction's meaning, for `lanes` sums, `depth` lhs and `lanes * depth` rhs."""
        products = rhs.astype(np.int64).reshape(self.lanes, self.depth) * lhs.astype(np.int64)
        return (sums + products.sum(axis=1)).astype(np.int32)


# Its sibling vpmaddubsw multiplies twice as many bytes, but saturates each pair at 16 bits.
VPMADDWD = DotProduct(
    "vpmaddwd", lanes=8, depth=2, lhs=np.int16, rhs=np.int16, intrinsic="llvm.x86.avx2.pmadd.wd"
)

# A shape that LLVM turns into widening multiplies on any CPU with 128-bit vectors.
MULTIPLY_ADD = DotProduct(
    "multiply-add", lanes=4, depth=2, lhs=np.int16, rhs=np.int16, intrinsic=None
)
