"""A TFLite model once it has been read: plain records, whose indices are all within range."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from qnnc.artifact.sizes import symbol
from qnnc.errors import ModelError, UnsupportedError

IDENTIFIER = b"TFL3"
"""The second four bytes of a file."""

_DTYPES = {
    **{name: np.dtype(name) for name in ("bool", "float16", "float32", "float64", "complex64")},
    **{f"{sign}int{bits}": np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16)},
    **{f"{sign}int{bits}": np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (32, 64)},
    "int4": np.dtype(np.int8),
}


class Level(NamedTuple):
    """One axis of a sparse tensor. Without `segments` it is dense."""

    size: int
    segments: NDArray[Any] | None
    indices: NDArray[Any] | None


class Sparsity(NamedTuple):
    order: list[int]
    blocked_axes: list[int]
    levels: list[Level]


@dataclass(frozen=True, eq=False)
class Tensor:
    name: str
    type: str
    shape: tuple[int, ...]
    signature: tuple[int, ...]
    """The shape, with -1 for a size that may change."""
    data: NDArray[np.uint8]
    scales: NDArray[np.float32]
    zero_points: NDArray[np.int64]
    quantized_axis: int
    has_other_quantization: bool
    is_variable: bool
    sparsity: Sparsity | None

    @property
    def dtype(self) -> np.dtype[Any]:
        if self.type not in _DTYPES:
            raise UnsupportedError(f"{self.type} tensors, such as {self.name!r}, are not supported")
        return _DTYPES[self.type]

    @property
    def symbolic_shape(self) -> tuple[int, ...]:
        sizes = enumerate(self.signature)
        return tuple(symbol(f"{self.name}_{axis}") if size < 0 else size for axis, size in sizes)

    @property
    def is_quantized(self) -> bool:
        return self.dtype.kind in "iu" and self.dtype.itemsize <= 2 and self.scales.size > 0

    @property
    def scale(self) -> np.float32:
        if self.scales.size != 1 or not 0 < self.scales[0] < np.inf:
            found = self.scales[0] if self.scales.size == 1 else f"{self.scales.size} scales"
            raise ModelError(f"tensor {self.name!r} must have one positive scale, not {found}")
        return self.scales[0]

    @property
    def zero_point(self) -> NDArray[Any]:
        """A scalar of the tensor's own type."""
        value = int(self.zero_points[0]) if self.zero_points.size else 0
        if self.dtype.kind not in "iu":
            return np.zeros((), self.dtype)
        if not np.iinfo(self.dtype).min <= value <= np.iinfo(self.dtype).max:
            raise ModelError(f"the zero point {value} of tensor {self.name!r} is no {self.dtype}")
        return np.array(value, self.dtype)

    def channel_scales(self, count: int) -> NDArray[np.float32]:
        """One scale, or one for each of so many channels."""
        if self.scales.size not in (1, count):
            raise ModelError(
                f"tensor {self.name!r} must have 1 or {count} scales, not {self.scales.size}"
            )
        if not (np.isfinite(self.scales) & (self.scales >= 0)).all():
            raise ModelError(f"the scales of tensor {self.name!r} must be finite, and not negative")
        return self.scales


@dataclass(frozen=True, eq=False)
class Operator:
    type: str
    """As the schema spells it, or a custom op's own name."""
    inputs: Sequence[Tensor | None]
    outputs: Sequence[Tensor]
    options: Mapping[str, Any]
    """By the schema's names for them."""

    @property
    def name(self) -> str:
        return self.outputs[0].name if self.outputs else self.type

    @property
    def subgraphs(self) -> list[int]:
        return [value for key, value in self.options.items() if key.endswith("subgraph_index")]


@dataclass(frozen=True, eq=False)
class Graph:
    inputs: Sequence[Tensor]
    outputs: Sequence[Tensor]
    operators: Sequence[Operator]

    @property
    def fed_inputs(self) -> list[Tensor]:
        return [each for each in dict.fromkeys(self.inputs) if not each.is_variable]

    @property
    def input_shapes(self) -> dict[str, tuple[int, ...]]:
        return {each.name: each.symbolic_shape for each in self.fed_inputs}

    @property
    def has_variables(self) -> bool:
        return any(
            op.type == "ASSIGN_VARIABLE" or any(each and each.is_variable for each in op.inputs)
            for op in self.operators
        )

    def find_outputs(self, names: Sequence[str] | None) -> Sequence[Tensor]:
        if names is None:
            return self.outputs
        made = (each for op in self.operators for each in op.outputs)
        tensors = {each.name: each for each in (*self.inputs, *made)}
        if unknown := [name for name in names if name not in tensors]:
            raise ModelError(f"the graph computes no tensor named {unknown[0]!r}")
        return [tensors[name] for name in names]


@dataclass(frozen=True, eq=False)
class TfliteModel:
    graphs: Sequence[Graph]
    """The first is the model. Its ops call the others."""
    stored_bytes: int

    @property
    def graph(self) -> Graph:
        return self.graphs[0]
