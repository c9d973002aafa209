"""A bufferized kernel as the loop generators see it: strides into flat buffers."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple, TypeVar

from xdsl.dialects import func, memref
from xdsl.dialects.linalg.ops import GenericOp
from xdsl.ir import Block, SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.dialects.tensors import Shape
from qnnc.lowering.affine import Indices, Linear, dims, substitute
from qnnc.lowering.nest import Nest, generics
from qnnc.lowering.symbolic import join_sizes
from qnnc.lowering.to_loops.code import Index

_F = TypeVar("_F", bound="Formula")


@dataclass(frozen=True)
class Stream:
    """Where in a flat buffer each iteration reads or writes."""

    buffer: SSAValue
    offset: Linear
    origin: Index = 0
    """The offset that the buffer starts at, if it holds only a part."""

    @staticmethod
    def of(view: SSAValue, indices: Indices) -> "Stream | None":
        """None for a buffer that never reaches memory."""
        if not isinstance(cast := view.owner, memref.ReinterpretCastOp):
            return None
        strides = join_sizes(cast.static_strides.get_values(), cast.strides)
        (start,) = join_sizes(cast.static_offsets.get_values(), cast.offsets)
        return Stream(cast.source, Linear.of(indices, strides, start))

    def stride(self, dim: int) -> int:
        return self.offset.strides[dim]


@dataclass(frozen=True)
class Formula:
    body: Block
    inputs: tuple[Stream | None, ...]
    """In an epilogue, None is the reduction's result. In a reduction, it is never read."""

    @property
    def streams(self) -> list[Stream]:
        return [stream for stream in self.inputs if stream is not None]

    @property
    def cost(self) -> int:
        """Roughly how many scalar instructions it takes for each element."""
        return len(self.body.ops) + 2 * len(self.streams)


@dataclass(frozen=True)
class Reduction(Formula):
    nest: Nest


class RowBlocks(NamedTuple):
    """How a chain counts a layer's rows, slowest loop first, and how many it takes at a time."""

    loops: tuple[int, ...]
    height: int


@dataclass(frozen=True)
class Layer:
    """An optional reduction and its epilogue, over the same parallel loops."""

    shape: Shape
    reduction: Reduction | None
    epilogue: Formula
    output: Stream
    row_blocks: RowBlocks | None = None
    """In a chain, whose columns are always the last loop."""

    def with_streams(self, change: Callable[[Stream], Stream]) -> "Layer":
        def changed(formula: _F) -> _F:
            return replace(formula, inputs=tuple(each and change(each) for each in formula.inputs))

        return replace(
            self,
            reduction=self.reduction and changed(self.reduction),
            epilogue=changed(self.epilogue),
            output=change(self.output),
        )


def read_layers(kernel: func.FuncOp) -> list[Layer]:
    """A kernel's layers. They write apart from each other, so their order is free."""
    nests = {op.outputs[0]: op for op in generics(kernel.body.block)}
    return [
        _read_layer(op, nests)
        for output, op in nests.items()
        if isinstance(output.owner, memref.ReinterpretCastOp)
    ]


def _read_layer(op: GenericOp, nests: dict[SSAValue, GenericOp]) -> Layer:
    epilogue = Nest.of(op)
    shape, loops, reduction = epilogue.shape, dims(len(epilogue.shape)), None
    if epilogue.is_reduction:
        raise PassFailedException("a reduction must have an epilogue; run outline-kernels first")
    for access in epilogue.inputs:
        if access.value in nests:
            nest = Nest.of(nests[access.value])
            inputs = tuple(Stream.of(each.value, each.indices) for each in nest.inputs)
            shape, reduction = nest.shape, Reduction(nest.body, inputs, nest)
            # The reduction's loops lead, and the epilogue's are renamed after them.
            loops = access.loops_as_axes(len(loops))

    inputs = tuple(
        Stream.of(each.value, substitute(each.indices, loops)) for each in epilogue.inputs
    )
    output = Stream.of(op.outputs[0], loops)
    assert output is not None
    return Layer(shape, reduction, Formula(epilogue.body, inputs), output)
