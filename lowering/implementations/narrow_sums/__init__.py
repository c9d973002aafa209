"""Products of bytes, by an instruction whose sums are only 16 bits wide.

On tensors it is a dot product like any other. `split-outliers` then lowers the weights that could
overflow those sums, and lists what it took off them for `kernel.add_outliers`, in one of two ways:

    by element   each entry is one weight; cheapest when there are few
    by vector    each entry is a bundle of four, and serves 32 rows of a transposed lhs at once
"""

from qnnc.dialects import kernel
from qnnc.lowering.implementations.contraction import column_loop
from qnnc.lowering.implementations.narrow_sums.corrections import divide_narrow, tile_narrow
from qnnc.lowering.implementations.narrow_sums.options import NAME, narrow_options, pack_narrow
from qnnc.lowering.implementations.record import Implementation

NARROW_SUMS = Implementation(
    name=NAME,
    priority=10,
    options=narrow_options,
    innermost=column_loop,
    pack=pack_narrow,
    completion=kernel.AddOutliersOp,
    divide=divide_narrow,
    tile=tile_narrow,
)
