"""Products in which a vector of columns shares its inputs. A tile of sums stays in registers."""

from qnnc.lowering.implementations.contraction import column_loop
from qnnc.lowering.implementations.dot_product.packing import pack_product
from qnnc.lowering.implementations.dot_product.tiles import NAME, product_options
from qnnc.lowering.implementations.dot_product.tiling import Strips, divide_product
from qnnc.lowering.implementations.record import Implementation

DOT_PRODUCT = Implementation(
    name=NAME,
    priority=10,
    options=product_options,
    innermost=column_loop,
    pack=pack_product,
    divide=lambda layer, target, _: divide_product(layer, target),
    tile=lambda code, block: Strips(code, block).emit(block.rows),
)
