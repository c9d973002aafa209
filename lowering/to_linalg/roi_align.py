"""`nn.roi_align`, which is a routine because a box's size decides its loops."""

import numpy as np

from qnnc.dialects import nn
from qnnc.dialects.tensors import shape_of
from qnnc.lowering.ir.expressions import Expr, maximum, minimum
from qnnc.lowering.routines.roi_align import RoiAlign
from qnnc.lowering.to_linalg.emitter import Emitter, lower


@lower.register
def roi_align(op: nn.RoiAlignOp, emitter: Emitter) -> Expr:
    images, shape = emitter[op.images], shape_of(op.result)
    indices = minimum(maximum(emitter[op.indices], 0), emitter.size(images.shape[0] - 1, np.int32))
    routine = RoiAlign(
        images.shape, shape[0], shape[1:3], op.samples.value.data, op.max is not None
    )
    (bins,) = emitter.call(routine, images, emitter[op.boxes], emitter.store(indices))
    return emitter.reshape(bins, shape)
