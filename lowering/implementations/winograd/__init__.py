"""Exact integer Winograd F(4x4, 3x3): a quarter of the multiplies of a 3x3 convolution."""

from qnnc.lowering.implementations.contraction import column_loop
from qnnc.lowering.implementations.record import Implementation
from qnnc.lowering.implementations.winograd.options import NAME, winograd_options
from qnnc.lowering.implementations.winograd.packing import pack_winograd
from qnnc.lowering.implementations.winograd.tiling import divide_patches, tile_patches
from qnnc.lowering.implementations.winograd.transforms import AT, BT

WINOGRAD = Implementation(
    name=NAME,
    priority=10,
    options=winograd_options,
    pays_when_large=True,
    innermost=column_loop,
    pack=pack_winograd,
    assumes=lambda nest: {2: AT, 3: BT, 4: AT, 5: BT},
    divide=divide_patches,
    tile=tile_patches,
)
