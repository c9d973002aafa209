"""Reading one panel of a packed product's operands."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import SSAValue

from qnnc.dialects import kernel
from qnnc.dialects.tensors import dtype_of
from qnnc.lowering.ir.expressions import Expr
from qnnc.lowering.ir.packed_products import PANEL, SCALE, WORDS, PackedProduct
from qnnc.lowering.ir.structured import Index
from qnnc.lowering.kernels import vectors
from qnnc.lowering.kernels.code import Code
from qnnc.lowering.kernels.layers import Reduction

_WORDS_AHEAD = 2048  # 8 KB


class Way(NamedTuple):
    cycles: float
    """For each product."""
    instruction: str | None
    rows: int


@dataclass(frozen=True)
class Panel:
    code: Code
    reduction: Reduction
    product: PackedProduct
    number: Index
    first_column: Index = 0
    columns: int = PANEL
    """A GPU's thread takes one."""

    @property
    def blocks(self) -> int:
        return self.reduction.nest.reduction[0]

    def place(
        self, input: int, block: Index, word: Index = 0, weight: int = 0, row: Index = 0
    ) -> tuple[SSAValue, Index]:
        stream = self.reduction.inputs[input]
        assert stream is not None
        loops = enumerate((row, self.number, self.first_column, block, word, weight))
        steps = (index * stream.stride(dim) for dim, index in loops)
        return stream.buffer, sum(steps, stream.offset.constant + stream.shift)

    def load(
        self, input: int, block: Index, word: Index = 0, weight: int = 0, row: Index = 0
    ) -> SSAValue:
        """A lane for each column."""
        stream = self.reduction.inputs[input]
        assert stream is not None
        place = self.place(input, block, word, weight, row)
        return vectors.load(self.code, *place, stream.stride(2), self.columns)

    def scale(self, block: Index) -> SSAValue:
        return self.apply(self.product.scales.widened, self.load(SCALE, block))

    def prefetch(self, block: Index, word: Index) -> None:
        """One row leaves the memory as the limit, and a CPU stops fetching ahead at each page."""
        buffer, offset = self.place(WORDS, block, word)
        self.code.emit(kernel.PrefetchOp(buffer, self.code.value(offset + _WORDS_AHEAD)))

    def apply(self, formula: Callable[..., Expr], *arguments: SSAValue) -> SSAValue:
        """A formula, lane by lane. Zero points and scales of 8 and 16 bits are unsigned."""
        stored = map(dtype_of, arguments)
        dtypes = (each if each.itemsize > 2 else f"u{each.itemsize}" for each in stored)
        return vectors.compute_mixed(self.code, formula, dtypes, arguments)
