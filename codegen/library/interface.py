"""What a standalone library tells its callers about the model."""

import re
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from qnnc.artifact import Artifact
from qnnc.artifact.index_ranges import STRAY_INDICES, IndexRange
from qnnc.artifact.padded_outputs import AT_MOST, TRUE_SHAPES
from qnnc.artifact.sizes import symbol, symbols_of
from qnnc.artifact.state import Carried
from qnnc.artifact.steering import Steering
from qnnc.artifact.tensor_spec import TensorSpec
from qnnc.codegen.library.libc_names import TAKEN
from qnnc.errors import QnncError

_INT64 = np.dtype(np.int64)


class Tensor(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    shape: tuple[int, ...]
    """Integers and `Size`s."""
    padded_axis: int | None = None
    """An output's axis whose size the data decides. `shape` has its largest."""
    is_held: bool = False
    """Whether it is an output whose shape the run decides, for which the context has memory."""


@dataclass(frozen=True)
class Interface:
    prefix: str
    inputs: tuple[Tensor, ...]
    outputs: tuple[Tensor, ...]
    symbols: tuple[str, ...]
    arena_bytes: int
    conditions: tuple[int, ...]
    may_be_0: frozenset[str] = frozenset()
    index_ranges: tuple[IndexRange, ...] = ()
    index_dtype: np.dtype[Any] = _INT64
    """Of the vector in which the code reports an index for each range."""
    state: tuple[Carried, ...] = ()
    """What its streams keep. Without any, it has no streams."""
    steering: Steering | None = None

    @property
    def decided(self) -> list[str]:
        return [each.name for each in self.steering.sizes] if self.steering else []

    @property
    def max_rank(self) -> int:
        return max([1, *(len(each.shape) for each in (*self.inputs, *self.outputs))])


def checked_prefix(prefix: str) -> str:
    if not isinstance(prefix, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", prefix):
        raise QnncError(
            f"a prefix is a letter followed by letters, digits and underscores, not {prefix!r}"
        )
    if prefix in TAKEN:
        raise QnncError(f"the C library already has a {TAKEN[prefix]}; choose another prefix")
    return prefix


def prefix_for(stem: str) -> str:
    """The default for a file of that name."""
    prefix = "_".join(re.findall(r"[A-Za-z0-9]+", stem))
    is_usable = prefix[:1].isalpha() and prefix not in TAKEN
    return prefix if is_usable else f"model_{prefix}".rstrip("_")


def interface_of(artifact: Artifact, prefix: str) -> Interface:
    sizing = artifact.sizing
    inputs = tuple(
        Tensor(
            spec.name,
            spec.dtype,
            tuple(symbol(size) if isinstance(size, str) else size for size in spec.shape),
        )
        for spec in artifact.inputs
    )
    decided = set(sizing.decided)
    outputs = tuple(
        Tensor(spec.name, spec.dtype, shape, _padded_axis(spec), bool(symbols_of(*shape) & decided))
        for spec, shape in zip(artifact.outputs, sizing.output_shapes, strict=True)
        if spec.name not in (TRUE_SHAPES, STRAY_INDICES)
    )
    interface = Interface(
        prefix,
        inputs,
        outputs,
        sizing.symbols,
        sizing.arena_bytes,
        sizing.conditions,
        sizing.may_be_0,
        steering=artifact.steering,
    )
    if not artifact.index_ranges:
        return interface
    return replace(
        interface, index_ranges=artifact.index_ranges, index_dtype=artifact.outputs[-1].dtype
    )


def _padded_axis(spec: TensorSpec) -> int | None:
    axes = (axis for axis, size in enumerate(spec.shape) if str(size).startswith(AT_MOST))
    return next(axes, None)
