"""Ops that rank elements, and return the indices of the best.

A NaN ranks above every number, and -0 equals 0. Among equals, the lower index comes first.
"""

from collections.abc import Callable

import numpy as np
from xdsl.dialects.builtin import I64, IntegerAttr, TensorType, UnitAttr, i64
from xdsl.ir import SSAValue
from xdsl.irdl import (
    IRDLOperation,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    traits_def,
)
from xdsl.traits import Pure
from xdsl.utils.exceptions import VerifyException

from qnnc.artifact.sizes import is_fixed, may_hold
from qnnc.dialects.base import (
    TYPES,
    TensorOp,
    check_axis,
    check_dtype,
    check_rank,
    check_tensor_type,
    require,
    with_extent,
)
from qnnc.dialects.tensors import FLOAT32, NUMBERS, Shape, shape_of, tensor_type

_INT64 = np.dtype(np.int64)


@irdl_op_definition
class TopKOp(TensorOp):
    """The indices of the `k` largest elements along `axis`, or of the `smallest`, in that order.

    A `k` of -1 stands for the result type's size.
    """

    name = "nn.top_k"

    input = operand_def(TensorType)
    k = prop_def(IntegerAttr[I64])
    axis = prop_def(IntegerAttr[I64])
    smallest = opt_prop_def(UnitAttr)

    assembly_format = "$k (`smallest` $smallest^)? `of` $input `over` $axis" + TYPES

    def __init__(self, input: SSAValue, k: int, axis: int, smallest: bool = False) -> None:
        super().__init__(
            [input],
            _INT64,
            ()
            if is_fixed(k)
            else with_extent(shape := shape_of(input), check_axis(axis, shape), k),
            k=IntegerAttr(k if is_fixed(k) else -1, i64),
            axis=IntegerAttr(axis, i64),
            smallest=UnitAttr() if smallest else None,
        )

    @property
    def ranked_axis(self) -> int:
        return check_axis(self.axis.value.data, shape_of(self.input))

    @property
    def count(self) -> int:
        stated = shape_of(self.result)[self.ranked_axis :]
        is_symbolic = self.k.value.data == -1 and not is_fixed(*stated[:1])
        return stated[0] if is_symbolic else self.k.value.data

    def change_sizes(self, change: Callable[[int], int]) -> None:
        if is_fixed(k := shape_of(self.result)[self.ranked_axis]):
            self.k = IntegerAttr(k, i64)

    def infer_shape(self) -> Shape:
        check_dtype("input", self.input, NUMBERS)
        check_dtype("result", self.result, [_INT64])
        shape, axis, k = shape_of(self.input), self.ranked_axis, self.count
        require(
            may_hold(k - 1) and may_hold(shape[axis] - k),
            f"k must be from 1 to {shape[axis]}, not {k}",
        )
        return with_extent(shape, axis, k)

    def conditions(self) -> list[int]:
        return [shape_of(self.input)[self.ranked_axis] - self.count]


@irdl_op_definition
class NonMaxSuppressionOp(IRDLOperation):
    """For each image and class, keeps the best boxes that do not overlap a better one too much.

    A box is its lower corner and then its upper one. Those that score above `score_threshold` are
    taken from the best down, until `min(limit, capacity)` are kept. One is passed over if it
    intersects a kept box, and their intersection over union is above `iou_threshold`.

    `selected` has room for `capacity` boxes of each image and class. Its first `count` rows are
    `(image, class, box)`, by image, then class, then score. The other rows hold zeros.
    A capacity of -1 stands for all the boxes.
    """

    name = "nn.non_max_suppression"

    boxes = operand_def(TensorType)
    scores = operand_def(TensorType)
    limit = operand_def(TensorType)
    iou_threshold = operand_def(TensorType)
    score_threshold = opt_operand_def(TensorType)
    capacity = prop_def(IntegerAttr[I64])
    selected = result_def(TensorType)
    count = result_def(TensorType)
    traits = traits_def(Pure())

    assembly_format = (
        "$boxes `by` $scores (`above` $score_threshold^)? `overlap` $iou_threshold "
        "`limit` $limit `capacity` $capacity" + TYPES
    )

    def __init__(
        self,
        boxes: SSAValue,
        scores: SSAValue,
        limit: SSAValue,
        iou_threshold: SSAValue,
        score_threshold: SSAValue | None,
        capacity: int,
    ) -> None:
        try:
            types = self._types_for(boxes, scores, limit, iou_threshold, score_threshold, capacity)
        except VerifyException as error:
            raise VerifyException(f"{self.name}: {error}") from None
        super().__init__(
            operands=[boxes, scores, limit, iou_threshold, score_threshold],
            result_types=types,
            properties={"capacity": IntegerAttr(capacity, i64)},
        )

    @property
    def room(self) -> int:
        return shape_of(self.scores)[2] if (stated := self.capacity.value.data) == -1 else stated

    @staticmethod
    def _types_for(
        boxes: SSAValue,
        scores: SSAValue,
        limit: SSAValue,
        iou_threshold: SSAValue,
        score_threshold: SSAValue | None,
        capacity: int,
    ) -> tuple[TensorType, ...]:
        check_dtype("boxes", boxes, [FLOAT32])
        check_dtype("scores", scores, [FLOAT32])
        images, classes, size = check_rank("scores", scores, 3, "images, classes, boxes")
        require(
            shape_of(boxes) == (images, size, 4),
            f"boxes must have shape {(images, size, 4)}, not {shape_of(boxes)}",
        )
        for role, scalar, dtype in (
            ("limit", limit, _INT64),
            ("iou_threshold", iou_threshold, FLOAT32),
            ("score_threshold", score_threshold, FLOAT32),
        ):
            if scalar is not None:
                check_dtype(role, scalar, [dtype])
                check_rank(role, scalar, 0, "a scalar")
        require(capacity == -1 or capacity > 0, f"capacity must be positive or -1, not {capacity}")
        capacity = size if capacity == -1 else capacity
        selected = tensor_type((images * classes * capacity, 3), _INT64)
        check_tensor_type(selected)
        return selected, tensor_type((), _INT64)

    def verify_(self) -> None:
        for type in self.operand_types:
            check_tensor_type(type)
        thresholds = self.iou_threshold, self.score_threshold
        expected = self._types_for(
            self.boxes, self.scores, self.limit, *thresholds, self.capacity.value.data
        )
        require(
            self.result_types == expected, f"the results must be {', '.join(map(str, expected))}"
        )
