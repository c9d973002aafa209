"""The name, dtype and shape of a model's input or output."""

from typing import Any, NamedTuple

import numpy as np

from qnnc.artifact.padded_outputs import AT_MOST


class TensorSpec(NamedTuple):
    name: str
    dtype: np.dtype[Any]
    shape: tuple[Any, ...]
    """Integers, and for a symbolic size its name, or in an output a formula or a bound."""

    @property
    def is_fixed(self) -> bool:
        return not any(isinstance(size, str) for size in self.shape)

    def admits(self, shape: tuple[int, ...]) -> bool:
        return len(shape) == len(self.shape) and all(
            isinstance(ours, str) or ours == theirs
            for ours, theirs in zip(self.shape, shape, strict=True)
        )

    def with_padding(self) -> "TensorSpec":
        """The output as the code fills it."""
        sizes = (
            size.removeprefix(AT_MOST) if isinstance(size, str) else size for size in self.shape
        )
        return self._replace(shape=tuple(sizes))

    def __str__(self) -> str:
        return f"{self.name!r} ({self.dtype}, shape {self.shape})"
