"""Pooling boxes whose sizes only the data decides."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
from xdsl.dialects.builtin import I64, DenseArrayBase, IntegerAttr, TensorType, UnitAttr, i64
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def, opt_prop_def, prop_def

from qnnc.dialects.base import TYPES, TensorOp, check_dtype, check_rank, require
from qnnc.dialects.tensors import FLOAT32, Shape, integers, shape_of


@irdl_op_definition
class RoiAlignOp(TensorOp):
    """Cuts each box into rows and columns of `bins`, and averages bilinear samples within each.

    The images and the result have their channels last. A box is `x, y, width, height`, in pixels
    of the image that its index names, or else of the nearest one. Along an axis, a bin of `size`
    takes `n = samples`, or for 0 takes `n = ceil(size)`, up to 4,096. Sample `i` of bin `b` lies at
    `(start + b * size) + (i + 0.5) * size / n`. Unless that is from -1 to the image's extent, it
    counts as 0; otherwise it is clamped to the image. Samples are added row by row.

    With `max`, a bin gives the largest of all the weighted pixels instead, as in ONNX.
    """

    name = "nn.roi_align"
    MOST_SAMPLES: ClassVar = 4096

    images = operand_def(TensorType)
    boxes = operand_def(TensorType)
    indices = operand_def(TensorType)
    bins = prop_def(DenseArrayBase[I64])
    samples = prop_def(IntegerAttr[I64])
    max = opt_prop_def(UnitAttr)

    assembly_format = (
        "$images `[` $indices `]` `at` $boxes `bins` $bins `samples` $samples (`max` $max^)?"
        + TYPES
    )

    def __init__(
        self, operands: Sequence[SSAValue], bins: Sequence[int], samples: int, max: bool = False
    ) -> None:
        """`operands` are the images, the boxes and the indices."""
        super().__init__(
            operands,
            FLOAT32,
            bins=integers(bins),
            samples=IntegerAttr(samples, i64),
            max=UnitAttr() if max else None,
        )

    def infer_shape(self) -> Shape:
        for role in ("images", "boxes", "result"):
            check_dtype(role, getattr(self, role), [FLOAT32])
        check_dtype("indices", self.indices, [np.dtype(np.int32)])
        channels = check_rank("images", self.images, 4, "NHWC")[3]
        (count,), boxes = check_rank("indices", self.indices, 1, "a vector"), shape_of(self.boxes)
        require(boxes == (count, 4), f"boxes must have shape {(count, 4)}, not {boxes}")
        bins, samples = self.bins.get_values(), self.samples.value.data
        require(
            len(bins) == 2 and min(bins) > 0, f"bins must be 2 positive integers, not {list(bins)}"
        )
        require(
            0 <= samples <= self.MOST_SAMPLES,
            f"samples must be from 0 to {self.MOST_SAMPLES}, not {samples}",
        )
        return (count, *bins, channels)
