"""8-bit products through shared memory, by tensor cores or by a dot product of four bytes."""

from functools import partial

from qnnc.lowering.implementations.contraction import column_loop
from qnnc.lowering.implementations.gpu.product.packing import pack_product
from qnnc.lowering.implementations.gpu.product.tiles import product_options
from qnnc.lowering.implementations.gpu.product.tiling import divide_product, tile_product
from qnnc.lowering.implementations.record import Implementation


def _product(name: str, priority: int, by_warps: bool) -> Implementation:
    return Implementation(
        name=name,
        priority=priority,
        options=partial(product_options, name, by_warps),
        innermost=column_loop,
        pack=pack_product,
        divide=divide_product,
        tile=tile_product,
    )


TENSOR_CORES = _product("tensor-cores", 20, by_warps=True)
DOT4 = _product("dot4", 10, by_warps=False)
