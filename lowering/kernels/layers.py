"""A bufferized kernel as the loop generators see it: strides into flat buffers."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from xdsl.dialects import memref
from xdsl.dialects.linalg.ops import FillOp, GenericOp
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.exceptions import PassFailedException

from qnnc.dialects import kernel
from qnnc.dialects.tensors import Shape
from qnnc.lowering.ir.affine import Indices, Linear, dims, substitute
from qnnc.lowering.ir.nest import Nest, generics
from qnnc.lowering.ir.size_values import join_sizes, strided_view
from qnnc.lowering.ir.structured import Index, ScalarCode, Variable

_F = TypeVar("_F", bound="Formula")


@dataclass(frozen=True)
class Stream:
    """Where in a flat buffer each iteration reads or writes."""

    buffer: SSAValue
    offset: Linear
    shift: Index = 0
    """What is added at run time, as for a buffer that holds only a block's part."""

    @staticmethod
    def of(code: ScalarCode, view: SSAValue, indices: Indices) -> "Stream | None":
        """None for a buffer that never reaches memory."""
        if not isinstance(cast := view.owner, memref.ReinterpretCastOp):
            return None
        strides = join_sizes(cast.static_strides.get_values(), cast.strides)
        start = code.index(*cast.offsets) if cast.offsets else cast.static_offsets.get_values()[0]
        if isinstance(start, Variable):
            return Stream(cast.source, Linear.of(indices, strides), start)
        return Stream(cast.source, Linear.of(indices, strides, start))

    def stride(self, dim: int) -> int:
        return self.offset.strides[dim]

    @property
    def is_on_stack(self) -> bool:
        return isinstance(self.buffer.owner, memref.AllocaOp)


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
    completion: kernel.CompletionOp | None


@dataclass(frozen=True)
class Layer:
    """An optional reduction and its epilogue, over the same parallel loops."""

    ops: Sequence[Operation]
    """The epilogue is the last."""
    shape: Shape
    reduction: Reduction | None
    epilogue: Formula
    output: Stream

    @staticmethod
    def of(code: ScalarCode, ops: Sequence[Operation]) -> "Layer":
        *reductions, epilogue = map(Nest.of, generics(ops))
        shape, loops, reduction = epilogue.shape, dims(len(epilogue.shape)), None
        if epilogue.is_reduction:
            raise PassFailedException(
                "a reduction must have an epilogue; run outline-kernels first"
            )
        if reductions:
            sums = generics(ops)[0].operands[-1]
            read = [each for each in epilogue.inputs if each.value is sums]
            if len(reductions) > 1 or len(read) != 1 or not reductions[0].is_reduction:
                raise PassFailedException("a layer is at most a reduction, and an epilogue of that")
            (nest,) = reductions
            inputs = tuple(Stream.of(code, each.value, each.indices) for each in nest.inputs)
            completion = next((op for op in ops if isinstance(op, kernel.CompletionOp)), None)
            shape, reduction = nest.shape, Reduction(nest.body, inputs, nest, completion)
            # The reduction's loops lead, and the epilogue's are renamed after them.
            loops = read[0].loops_as_axes(len(loops))

        inputs = tuple(
            Stream.of(code, each.value, substitute(each.indices, loops)) for each in epilogue.inputs
        )
        if (output := Stream.of(code, ops[-1].operands[-1], loops)) is None:
            raise PassFailedException("a layer must write to a memref.reinterpret_cast of a buffer")
        return Layer(ops, shape, reduction, Formula(epilogue.body, inputs), output)

    @property
    def streams(self) -> list[Stream]:
        reduced = self.reduction.streams if self.reduction else []
        return [*reduced, *self.epilogue.streams, self.output]

    def is_regular(self, dim: int) -> bool:
        """Whether every stream has a stride along that loop."""
        return not any(dim in stream.offset.irregular_dims for stream in self.streams)

    def with_streams(self, change: Callable[[Stream], Stream]) -> "Layer":
        def changed(formula: _F) -> _F:
            return replace(formula, inputs=tuple(each and change(each) for each in formula.inputs))

        return replace(
            self,
            reduction=self.reduction and changed(self.reduction),
            epilogue=changed(self.epilogue),
            output=change(self.output),
        )


def read_layers(code: ScalarCode, ops: Iterable[Operation]) -> Iterator[Layer]:
    """Each ends with a generic that writes to memory."""
    own: list[Operation] = []
    for op in list(ops):
        if isinstance(op, FillOp | GenericOp | kernel.CompletionOp):
            own.append(op)
        if isinstance(op, GenericOp) and isinstance(
            op.operands[-1].owner, memref.ReinterpretCastOp
        ):
            yield Layer.of(code, own)
            own = []


def view_of(
    code: ScalarCode, buffer: SSAValue, start: Index, shape: Shape, strides: Sequence[int]
) -> SSAValue:
    """A flat buffer, as a tensor of that shape."""
    return code.emit(strided_view(buffer, start, shape, strides, code.value))
