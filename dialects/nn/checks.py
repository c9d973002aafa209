"""Ops that fail a run, rather than compute anything."""

from xdsl.dialects.builtin import StringAttr, TensorType
from xdsl.ir import SSAValue
from xdsl.irdl import irdl_op_definition, operand_def

from qnnc.artifact.index_ranges import IndexRange
from qnnc.artifact.sizes import MAX_SIZE, is_fixed, may_hold
from qnnc.dialects.base import NODE, TYPES, TensorOp, check_dtype, check_rank, require, unless_empty
from qnnc.dialects.nn.symbolic import SizesOp
from qnnc.dialects.tensors import ACCUMULATORS, INTEGERS, Shape, constant_value, dtype_of, shape_of


@irdl_op_definition
class CheckIndicesOp(TensorOp):
    """Its indices, unchanged. A run fails unless each is from `first` to `last`, which include 0.

    Each end is a constant or an `nn.sizes`. The error names the index that is largest as an
    unsigned number, so that all targets name the same one.
    """

    name = "nn.check_indices"

    indices = operand_def(TensorType)
    first = operand_def(TensorType)
    last = operand_def(TensorType)

    assembly_format = "$indices `from` $first `to` $last" + TYPES

    def __init__(self, indices: SSAValue, first: SSAValue, last: SSAValue) -> None:
        super().__init__([indices, first, last], dtype_of(indices))

    @property
    def ends(self) -> tuple[int, int]:
        return _size_in("first", self.first), _size_in("last", self.last)

    @property
    def range(self) -> IndexRange:
        node = self.attributes.get(NODE)
        return IndexRange(node.data if isinstance(node, StringAttr) else "", *map(str, self.ends))

    def conditions(self) -> list[int]:
        first, last = self.ends
        shape = shape_of(self.indices)
        return [unless_empty(each, shape) for each in (-first, last) if not is_fixed(each)]

    def infer_shape(self) -> Shape:
        check_dtype("indices", self.indices, INTEGERS)
        check_dtype("result", self.result, [dtype_of(self.indices)])
        first, last = self.ends
        require(
            all(map(may_hold, (-first, last, MAX_SIZE + first, MAX_SIZE - last))),
            f"the range must include 0 and end within {MAX_SIZE} of it, not be {first} to {last}",
        )
        return shape_of(self.indices)


def _size_in(role: str, value: SSAValue) -> int:
    check_dtype(role, value, ACCUMULATORS)
    check_rank(role, value, 0, "a scalar")
    array = value.owner.values if isinstance(value.owner, SizesOp) else constant_value(value)
    require(array is not None, f"{role} must be a constant or an nn.sizes")
    assert array is not None
    return array.item()
