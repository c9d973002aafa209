"""Convolutions of so few channels that padding them to an instruction's depth wastes much.

With the channels last, a row of the window is one run of elements. Taken as the depth, it is padded
once rather than for each of its cells: for 7 cells of 3 channels, to 24 instead of 28. And the
image then has no gaps between its pixels, so that it is written in whole vectors.
"""

from dataclasses import replace

from xdsl.builder import Builder

from qnnc.artifact.sizes import is_fixed
from qnnc.dialects.tensors import constant_op, constant_value, shape_of
from qnnc.lowering.implementations.contraction import Contraction
from qnnc.lowering.implementations.dot_product.operands import pack_lhs
from qnnc.lowering.ir.affine import Linear, dims, position, times
from qnnc.lowering.ir.generics import Access
from qnnc.lowering.ir.reshaping import reshape

_LEAST_SAVING = 1.1


def merge_window_rows(contraction: Contraction, step: int, builder: Builder) -> Contraction | None:
    """The same product, with the last tap and the channels as one loop, if that pays and fits."""
    nest, rank = contraction.nest, len(contraction.nest.shape)
    image, rhs = nest.inputs
    weights = constant_value(rhs.value)
    if weights is None or len(nest.reduction) != 3 or contraction.batch or contraction.group_width:
        return None
    assert contraction.depth is not None
    (height, width, channels), axis = nest.reduction, contraction.depth[1]
    saves_steps = width * -(-channels // step) >= _LEAST_SAVING * -(-width * channels // step)
    if not saves_steps and not 1 < channels < step:
        return None
    *outer, across = (index for each, index in enumerate(image.indices) if each != axis)
    offset = Linear.of([across], [1])
    if offset.strides.pop(rank + 1, 0) != 1 or position(image.indices[axis]) != rank + 2:
        return None
    if not is_fixed(*nest.reduction) or constant_value(image.value) is not None:
        return None

    dtype, loops = contraction.lhs_dtype, dims(rank + 2)
    pixels = pack_lhs(builder, image.value, dtype, dtype, axis, (0,) * len(image.indices))
    *others, length, _ = shape_of(pixels)
    start = sum(
        (times(loops[dim], stride * channels) for dim, stride in offset.strides.items()),
        loops[-1] + offset.constant * channels,
    )
    filters = weights.transpose(contraction.weight_axes).reshape(-1, height, width * channels)
    inputs = (
        Access(reshape(builder, pixels, (*others, length * channels)), (*outer, start)),
        Access(
            builder.insert(constant_op(filters)).result, (loops[contraction.column], *loops[-2:])
        ),
    )
    merged = replace(nest, inputs=inputs, reduction=(height, width * channels))
    longer = replace(contraction, nest=merged, known_depth=(rank + 1, len(outer)))
    return longer if longer.runs_fit else None
