"""How a sequence of tensors is held while a graph is imported. The IR has only tensors."""

from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import SSAValue

from qnnc.dialects.tensors import DType
from qnnc.frontend.onnx.element_types import Tensor


class Kind(NamedTuple):
    """What the tensors of a sequence have in common."""

    stated: DType
    shape: tuple[int | None, ...]
    """None for a size in which they may differ."""


@dataclass(frozen=True)
class Listed:
    """Tensors that are known one by one."""

    tensors: tuple[Tensor, ...] = ()


@dataclass(frozen=True)
class Cut:
    """The pieces of one tensor along an axis."""

    whole: Tensor
    axis: int
    count: int
    lengths: int | SSAValue
    """One for all, though the last piece may be shorter, or else a vector of int64."""
    kind: Kind


@dataclass(frozen=True)
class Packed:
    """Any number of tensors of one rank. This is the form that branches and loops hand on."""

    elements: SSAValue
    """Those of all the tensors, end to end."""
    extents: SSAValue
    """A row of int64 for each tensor: its shape, and then the number of its elements."""
    kind: Kind


TensorSequence = Listed | Cut | Packed


@dataclass(frozen=True)
class Maybe:
    """An optional value."""

    held: TensorSequence
    """One tensor, or none."""
    is_implied: bool = False
    """The graph takes it for a tensor. See placeholders.py."""


Container = TensorSequence | Maybe
Item = Tensor | Container
"""What a name in a graph stands for."""
