"""Products with weights that stay packed. A tile is a few rows of one panel.

Lanes run along the panel's columns, and each result is summed in the order that its generic states.
So a row has the same bits alone as among others.
"""

from collections.abc import Container, Iterator
from math import prod

from xdsl.utils.exceptions import PassFailedException

from qnnc.artifact.sizes import estimate, may_hold
from qnnc.codegen.targets import Target
from qnnc.lowering.implementations.choice import Choice, Tile
from qnnc.lowering.implementations.packed import floats, integers
from qnnc.lowering.implementations.packed.panel import Panel, Way
from qnnc.lowering.implementations.record import ChainRows, Implementation, Option
from qnnc.lowering.ir.nest import Nest
from qnnc.lowering.ir.packed_products import PANEL, PackedProduct
from qnnc.lowering.kernels import vectors
from qnnc.lowering.kernels.blocks import Blocking, Grid, LayerBlock, Span
from qnnc.lowering.kernels.code import Code
from qnnc.lowering.kernels.layers import Layer
from qnnc.lowering.kernels.plane import Plane

NAME = "packed"

_NARROWEST_VECTOR = 16
"""In bytes. LLVM takes many minutes to spread a panel over scalar registers."""
_BLOCK_ROWS = 128
_WEIGHTS_PER_TASK = 2**15  # a microsecond of the memory's time


def _options(nest: Nest, target: Target) -> Iterator[Option]:
    if (product := PackedProduct.match(nest)) and product.has_tables(nest):
        work, count = estimate(prod(nest.extents)), nest.shape[0]
        for cost, instruction, rows in _tiles(product, target):
            if may_hold(count - rows):
                yield Option(cost * work, Choice(NAME, instruction, Tile(rows, PANEL), packed=True))


def _tiles(product: PackedProduct, target: Target) -> Iterator[Way]:
    if target.vector_bytes >= _NARROWEST_VECTOR:
        yield from (integers if product.is_quantized else floats).tiles(product, target)


def checked_product(nest: Nest) -> PackedProduct:
    if (product := PackedProduct.match(nest)) is None:
        raise PassFailedException(f"{NAME} needs a product as qnn.packed_dense becomes one")
    return product


def checked_tile(nest: Nest, target: Target, valid: Container[tuple[str | None, Tile]]) -> Tile:
    """`valid` has each instruction with each of its tiles."""
    choice = Choice.of(nest)
    if choice.tile is None or (choice.instruction, choice.tile) not in valid:
        raise PassFailedException(f"{target.name} cannot compute this product as {choice}")
    return choice.tile


def _divide(layer: Layer, target: Target, _: ChainRows) -> Grid:
    assert layer.reduction is not None
    ways = _tiles(checked_product(nest := layer.reduction.nest), target)
    tile = checked_tile(nest, target, [(name, Tile(rows, PANEL)) for _, name, rows in ways])
    height = _BLOCK_ROWS + -_BLOCK_ROWS % tile.rows
    width = -(-_WEIGHTS_PER_TASK // (prod(nest.reduction) * PANEL)) * PANEL
    return Grid(Blocking(Plane(layer.shape, (0,), (1, 2)), height, width, PANEL))


def _tile(code: Code, block: LayerBlock) -> None:
    nest, height = block.reduction.nest, block.blocking.height
    product, strip = checked_product(nest), vectors.scratch(code, nest.element_type, height * PANEL)
    sum_rows = (integers if product.is_quantized else floats).sum_rows
    with code.loop(*block.columns, PANEL) as column:
        panel = Panel(code, block.reduction, product, column // PANEL)
        sum_rows(panel, Choice.of(nest), block.rows, strip)
        blocking = Blocking(block.plane, height, PANEL, PANEL)
        block.emit_epilogue(code, strip, 0, blocking, block.rows, Span(column, column + PANEL))


PACKED = Implementation(
    name=NAME,
    priority=10,
    options=_options,
    assumes=lambda nest: checked_product(nest).tables,
    divide=_divide,
    tile=_tile,
)
