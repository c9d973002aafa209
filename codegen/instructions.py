"""Vector instructions, one record each. Packing, tiles and tests all derive from these."""

from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

import numpy as np
from numpy.typing import NDArray


class Takes(Enum):
    """The operands of an intrinsic. The lhs is repeated until it is as long as the rhs."""

    SUMS_LHS_RHS = auto()
    SUMS_RHS_LHS = auto()
    LHS_RHS_SUMS = auto()
    LHS_RHS = auto()
    PRODUCTS = auto()
    """Each twice as wide as its factors."""
    WORDS = auto()
    """The sums, the lhs and the rhs, all typed as vectors of i32."""


@dataclass(frozen=True)
class DotProduct:
    """Each of `rows` x `lanes` sums gains `depth` products."""

    name: str
    lanes: int
    depth: int
    lhs: type[np.number[Any]]
    rhs: type[np.number[Any]]
    intrinsic: str | None
    """With None, plain IR says the same."""
    takes: Takes = Takes.SUMS_LHS_RHS
    rows: int = 1
    steps: int = 1
    """One load of the lhs serves this many steps along the depth."""
    cycles: float = 0.5
    """Roughly how long it keeps a core's multipliers busy. Only ratios within a target matter."""
    widened_by: "DotProduct | None" = None
    """If set, it leaves each pair of products as a saturated 16-bit sum, for this one to add up."""

    @property
    def saturates(self) -> bool:
        return self.widened_by is not None

    @property
    def is_float(self) -> bool:
        return np.dtype(self.lhs).kind == "f"

    @property
    def accumulates(self) -> bool:
        """Whether it adds to the sums by itself, rather than with a second instruction."""
        return self.takes not in (Takes.LHS_RHS, Takes.PRODUCTS)

    def evaluate(self, sums: NDArray[Any], lhs: NDArray[Any], rhs: NDArray[Any]) -> NDArray[Any]:
        """The meaning, for flat `rows x lanes` sums, `rows x depth` lhs and `lanes x depth` rhs."""
        exact = np.float64 if self.is_float else np.int64
        lhs, rhs = (each.astype(exact).reshape(-1, self.depth) for each in (lhs, rhs))
        return (sums + (lhs @ rhs.T).ravel()).astype(sums.dtype)


_U8, _I8, _I16 = np.uint8, np.int8, np.int16

# A shape that LLVM turns into widening multiplies on any CPU with 128-bit vectors.
MULTIPLY_ADD = DotProduct("multiply-add", 4, 2, _I16, _I16, None, Takes.LHS_RHS, cycles=2)

VPMADDWD = DotProduct(
    "vpmaddwd", 8, 2, _I16, _I16, "llvm.x86.avx2.pmadd.wd", Takes.LHS_RHS, cycles=0.55
)
VPMADDUBSW = DotProduct(
    "vpmaddubsw", 8, 4, _U8, _I8, "llvm.x86.avx2.pmadd.ub.sw", Takes.LHS_RHS, widened_by=VPMADDWD
)
AVX2 = (VPMADDWD, VPMADDUBSW)
VPDPBUSD = DotProduct("vpdpbusd", 8, 4, _U8, _I8, "llvm.x86.avx512.vpdpbusd.256")
VPDPWSSD = DotProduct("vpdpwssd", 8, 2, _I16, _I16, "llvm.x86.avx512.vpdpwssd.256")
VPDPBUSD_512 = replace(VPDPBUSD, lanes=16, cycles=0.75, intrinsic="llvm.x86.avx512.vpdpbusd.512")
VPDPWSSD_512 = replace(VPDPWSSD, lanes=16, cycles=0.75, intrinsic="llvm.x86.avx512.vpdpwssd.512")

_NEON = "llvm.aarch64.neon."
# Summing two products in 16 bits first, with smlal, would be quicker but wraps at -128 x -128.
SMULL_SADALP = DotProduct("smull+sadalp", 4, 2, _I8, _I8, _NEON + "saddlp", Takes.PRODUCTS, steps=4)
# Only the last operand can be one lane of a register.
SDOT = DotProduct("sdot", 4, 4, _I8, _I8, _NEON + "sdot", Takes.SUMS_RHS_LHS, steps=4)
UDOT = DotProduct("udot", 4, 4, _U8, _U8, _NEON + "udot", Takes.SUMS_RHS_LHS, steps=4)
USDOT = DotProduct("usdot", 4, 4, _U8, _I8, _NEON + "usdot", steps=4)
SMMLA = DotProduct("smmla", 2, 8, _I8, _I8, _NEON + "smmla", rows=2, steps=2)
USMMLA = DotProduct("usmmla", 2, 8, _U8, _I8, _NEON + "usmmla", rows=2, steps=2)

VRMPY = DotProduct("vrmpy", 32, 4, _U8, _I8, "llvm.hexagon.V6.vrmpybusv.acc.128B", Takes.WORDS)


def fused_multiply_add(lanes: int, steps: int = 1) -> DotProduct:
    real = np.float32
    return DotProduct("fma", lanes, 1, real, real, "llvm.fma", Takes.LHS_RHS_SUMS, steps=steps)


def narrower(instruction: DotProduct) -> DotProduct:
    """For a target that has the same instruction on wider vectors, which keeps the plain name."""
    return replace(instruction, name=f"{instruction.name}/{instruction.lanes}")


@dataclass(frozen=True)
class ByteShuffle:
    """Each of `lanes` bytes becomes that one of a table's `entries` bytes."""

    name: str
    lanes: int
    entries: int
    intrinsic: str
    """It takes the table in registers as wide as the indices, repeated to fill one; then those."""


PSHUFB = (
    ByteShuffle("vpshufb/16", 16, 16, "llvm.x86.ssse3.pshuf.b.128"),
    ByteShuffle("vpshufb/32", 32, 16, "llvm.x86.avx2.pshuf.b"),
    ByteShuffle("vpshufb/64", 64, 16, "llvm.x86.avx512.pshuf.b.512"),
)
TBL = ByteShuffle("tbl", 16, 64, _NEON + "tbl4")


@dataclass(frozen=True)
class Pack:
    """Saturates two vectors, each of `lanes` signed integers, into one of `narrow` integers."""

    name: str
    lanes: int
    narrow: type[np.integer[Any]]
    intrinsic: str


def x86_packs(vector_bytes: int) -> tuple[Pack, ...]:
    """Left to itself, LLVM shuffles after each of these, or narrows one vector at a time."""
    pattern = "llvm.x86.avx512.{}.512" if vector_bytes == 64 else "llvm.x86.avx2.{}"
    return tuple(
        Pack(f"v{name}", vector_bytes // 2 // narrow().itemsize, narrow, pattern.format(name))
        for name, narrow in (("packssdw", _I16), ("packsswb", _I8), ("packuswb", _U8))
    )
