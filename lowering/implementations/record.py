"""What an implementation tells each pass. Only chaining and `split-outliers` know any by name."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

from xdsl.builder import Builder
from xdsl.ir import SSAValue

from qnnc.dialects import kernel
from qnnc.dialects.tensors import Array
from qnnc.lowering.implementations.choice import Choice
from qnnc.lowering.ir.nest import Nest
from qnnc.lowering.kernels.blocks import Grid, LayerBlock
from qnnc.lowering.kernels.layers import Layer

ChainRows = tuple[int, ...] | None
"""In a chain, the loops that count a layer's rows, slowest first. The columns are the last loop."""


class Option(NamedTuple):
    """One way for an implementation to compute a nest."""

    cycles: float
    """As a simple model of a core has it."""
    choice: Choice


class Packing(NamedTuple):
    builder: Builder
    target: Any
    shared: dict[Hashable, Any]
    """Products that read the same tensor share its packed form."""


@dataclass(frozen=True, kw_only=True)
class Implementation:
    """In the order in which the passes use it. A GPU's gets a `GpuTarget` and a `ThreadCode`."""

    name: str
    priority: int
    options: Callable[[Nest, Any], Iterable[Option]]
    """There are none if it does not apply."""
    pays_when_large: bool = False
    """Whether it has a cost that does not shrink with the image."""
    innermost: Callable[[Nest], int | None] = lambda nest: None
    """The loop whose results should lie side by side, if it needs one."""
    pack: Callable[[Nest, Packing], SSAValue | None] = lambda nest, packing: None
    """The same result from operands that are arranged for it, if they need to be."""
    assumes: Callable[[Nest], Mapping[int, Array]] = lambda nest: {}
    """The inputs whose values are built into its code, by position."""
    completion: type[kernel.CompletionOp] | None = None
    """The op with which `split-outliers` makes up for what it does to the weights."""
    divide: Callable[[Layer, Any, ChainRows], Grid]
    """It first checks that the layer has the form that it computes."""
    tile: Callable[[Any, LayerBlock], None] | None = None
    """Emits the block's reduction into scratch memory, and blocks of the epilogue that read it."""
    vectorize: Callable[[Any, LayerBlock], None] | None = None
    """Without `tile`: emits the whole block, whose sums go from registers to the epilogue."""
