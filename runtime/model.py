"""What every compiled model offers, whatever runs it."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qnnc.errors import InputError
from qnnc.runtime.files import StrPath
from qnnc.runtime.padding import AT_MOST, TRUE_SHAPES, trimmed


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


class Model(ABC):
    """A model that is ready to run. Get one from `qnnc.compile` or `qnnc.load`."""

    def __init__(
        self,
        target: str,
        instruction: str | None,
        inputs: Sequence[TensorSpec],
        outputs: Sequence[TensorSpec],
    ) -> None:
        self.target = target
        self.instruction = instruction
        """The dot-product instruction that the code uses, if it uses one."""
        self.inputs = tuple(inputs)
        self.outputs = tuple(spec for spec in outputs if spec.name != TRUE_SHAPES)
        self._input_names = {spec.name for spec in inputs}

    def run(self, inputs: Mapping[str, ArrayLike]) -> list[NDArray[Any]]:
        """The outputs, in the graph's order, for arrays keyed by input name."""
        if not isinstance(inputs, Mapping):
            raise InputError(
                f"inputs must be a dict of arrays, not {type(inputs).__name__}; {self._takes()}"
            )
        if inputs.keys() != self._input_names:
            unknown = [
                f"unknown input {name!r}" for name in inputs if name not in self._input_names
            ]
            missing = [
                f"missing input {each.name!r}" for each in self.inputs if each.name not in inputs
            ]
            raise InputError(f"{', '.join(unknown + missing)}; {self._takes()}")
        outputs = self._run([self._checked(spec, inputs[spec.name]) for spec in self.inputs])
        return outputs if len(outputs) == len(self.outputs) else trimmed(outputs[:-1], outputs[-1])

    @abstractmethod
    def save(self, path: StrPath) -> None:
        """Write a `.qnnc` file for `qnnc.load`."""

    @abstractmethod
    def _run(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        """Each input is contiguous and aligned, and has its spec's dtype and shape.

        Outputs keep their padding, and the true shapes then follow them.
        """

    def _checked(self, spec: TensorSpec, values: Any) -> Any:
        """One input, as `_run` takes it."""
        return checked_array(spec, values)

    def _takes(self) -> str:
        return "the model takes " + (", ".join(map(str, self.inputs)) or "no input")

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, specs)) for specs in (self.inputs, self.outputs))
        return f"<qnnc.Model for {self.target}: {inputs} -> {outputs}>"


def checked_array(spec: TensorSpec, values: ArrayLike) -> NDArray[Any]:
    try:
        array = np.asarray(values)
    except (TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"input {spec.name!r} is not an array: {error}") from None
    if array.dtype != spec.dtype and array.dtype.newbyteorder("=") != spec.dtype:
        raise InputError(f"input {spec.name!r} must have dtype {spec.dtype}, not {array.dtype}")
    if array.shape != spec.shape and not spec.admits(array.shape):
        raise InputError(f"input {spec.name!r} must have shape {spec.shape}, not {array.shape}")
    if array.flags.c_contiguous and array.flags.aligned and array.dtype.isnative:
        return array
    return np.array(array, spec.dtype, order="C")
