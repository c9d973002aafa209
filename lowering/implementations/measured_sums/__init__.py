"""Products of bytes in 16-bit sums that are as long as the inputs at hand allow.

Narrow sums must hold for any input, so they are short. But a real layer's inputs lie close to each
other. Here a task measures its rows first, and from their norms and the weights' it knows how far
each sum can go. The result is exact for every input. Only the time depends on them.

    bounds.py     the proof, and what it needs to know of the weights
    measures.py   what it needs to know of the inputs
    scheduler.py  cutting the depth into runs
    schedule.py   keeping those
    tiling.py     summing them
    tasks.py      sharing a layer out
"""

from qnnc.dialects import kernel
from qnnc.lowering.implementations.contraction import Contraction, column_loop
from qnnc.lowering.implementations.dot_product.packing import pack_panels
from qnnc.lowering.implementations.measured_sums.options import NAME, measured_options
from qnnc.lowering.implementations.measured_sums.tasks import divide_measured
from qnnc.lowering.implementations.measured_sums.tiling import tile_measured
from qnnc.lowering.implementations.record import Implementation

MEASURED_SUMS = Implementation(
    name=NAME,
    priority=10,
    options=measured_options,
    innermost=column_loop,
    pack=lambda nest, packing: pack_panels(Contraction.of(nest), packing),
    completion=kernel.RemoveExcessOp,
    divide=divide_measured,
    tile=tile_measured,
)
