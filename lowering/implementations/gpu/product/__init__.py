"""Products through shared memory: by tensor cores, by a dot product of four bytes, or in floats."""

from collections.abc import Callable
from functools import partial

from qnnc.codegen.gpu.hardware import is_warp_wide
from qnnc.codegen.instructions import DotProduct
from qnnc.lowering.implementations.contraction import column_loop
from qnnc.lowering.implementations.gpu.product.packing import pack_product
from qnnc.lowering.implementations.gpu.product.tiles import product_options
from qnnc.lowering.implementations.gpu.product.tiling import divide_product, tile_product
from qnnc.lowering.implementations.record import Implementation


def _product(name: str, priority: int, uses: Callable[[DotProduct], bool]) -> Implementation:
    return Implementation(
        name=name,
        priority=priority,
        options=partial(product_options, name, uses),
        innermost=column_loop,
        pack=pack_product,
        divide=divide_product,
        tile=tile_product,
    )


TENSOR_CORES = _product("tensor-cores", 20, is_warp_wide)
DOT4 = _product("dot4", 10, lambda each: not is_warp_wide(each) and not each.is_float)
FMA = _product("fma", 10, lambda each: each.is_float)
PRODUCTS = TENSOR_CORES, DOT4, FMA
