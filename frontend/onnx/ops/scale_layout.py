"""Lining up a scale with its tensor, so that plain arithmetic can apply it."""

from dataclasses import dataclass

from xdsl.ir import SSAValue

from qnnc.artifact.sizes import whole_range
from qnnc.dialects import nn, qnn
from qnnc.dialects.base import check_axis, with_extent
from qnnc.dialects.tensors import FLOAT32, Shape, dtype_of, shape_of
from qnnc.errors import ModelError
from qnnc.frontend.onnx.node import Node


@dataclass(frozen=True)
class ScaleLayout:
    """Blocks get an axis of their own, so that no scale is stored once for each element."""

    node: Node
    shape: Shape
    axis: int
    block_size: int
    """0 without blocks."""

    def parameter(self, role: str, value: SSAValue) -> SSAValue:
        """Shaped to broadcast against what `split` gives."""
        if self.block_size < 0:
            raise ModelError(f"block_size must not be negative, but is {self.block_size}")
        forms = qnn.Forms(self.shape, self.axis, block_size=self.block_size or None)
        forms.check(role, value, [FLOAT32])
        if qnn.is_scalar(value):
            return self.node.reshape(value, ())
        if self.block_size:
            return self.node.reshape(value, self._along_axis(self._blocks, 1))
        return self.node.reshape(value, (-1, *[1] * len(self.shape[self._axis + 1 :])))

    def split(self, tensor: SSAValue) -> SSAValue:
        if not self.block_size:
            return tensor
        node, none = self.node, (0,) * len(self.shape)
        missing = with_extent(none, self._axis, self._blocks * self._block - self.shape[self._axis])
        padded = node.emit(nn.PadOp(tensor, node.scalar(0, dtype_of(tensor)), none, missing))
        return node.reshape(padded, self._along_axis(self._blocks, self._block))

    def join(self, tensor: SSAValue) -> SSAValue:
        """Undoes `split`."""
        if shape_of(tensor) == self.shape:
            return tensor
        padded = self.node.reshape(tensor, self._along_axis(self._blocks * self._block))
        return self.node.emit(nn.SliceOp(padded, [*map(whole_range, self.shape)]))

    @property
    def _axis(self) -> int:
        return check_axis(self.axis, self.shape)

    @property
    def _blocks(self) -> int:
        return -(-self.shape[self._axis] // self.block_size)

    @property
    def _block(self) -> int:
        """A lone block needs no padding, however large it may be."""
        return self.shape[self._axis] if self._blocks == 1 else self.block_size

    def _along_axis(self, *sizes: int) -> Shape:
        return (*self.shape[: self._axis], *sizes, *self.shape[self._axis + 1 :])
