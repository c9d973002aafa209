"""Dot-product instructions, one record each. Packing, tiles and tests all derive from these."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class DotProduct:
    """Each of `lanes` sums gains `depth` products. Integer sums wrap: none of these saturates."""

    name: str
    lanes: int
    depth: int
    lhs: type[np.number[Any]]
    rhs: type[np.number[Any]]
    intrinsic: str | None
    """Takes the lhs, repeated for every lane, and the rhs. With None, plain IR says the same."""
    accumulates: bool = False
    """Whether the intrinsic takes the sums too, as its last operand."""

    @property
    def is_float(self) -> bool:
        return np.dtype(self.lhs).kind == "f"

    def evaluate(self, sums: NDArray[Any], lhs: NDArray[Any], rhs: NDArray[Any]) -> NDArray[Any]:
        """The instruction's meaning, for `lanes` sums, `depth` lhs and `lanes * depth` rhs."""
        exact = np.float64 if self.is_float else np.int64
        products = rhs.astype(exact).reshape(self.lanes, self.depth) * lhs.astype(exact)
        return (sums + products.sum(axis=1)).astype(sums.dtype)


# Its sibling vpmaddubsw multiplies twice as many bytes, but saturates each pair at 16 bits.
VPMADDWD = DotProduct(
    "vpmaddwd", lanes=8, depth=2, lhs=np.int16, rhs=np.int16, intrinsic="llvm.x86.avx2.pmadd.wd"
)

# A shape that LLVM turns into widening multiplies on any CPU with 128-bit vectors.
MULTIPLY_ADD = DotProduct(
    "multiply-add", lanes=4, depth=2, lhs=np.int16, rhs=np.int16, intrinsic=None
)


def fused_multiply_add(lanes: int) -> DotProduct:
    return DotProduct("fma", lanes, 1, np.float32, np.float32, "llvm.fma", accumulates=True)
