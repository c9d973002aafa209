"""A model whose state goes from each run to the next."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qnnc.artifact.state import PAST, carried_state
from qnnc.artifact.tensor_spec import TensorSpec
from qnnc.errors import InputError
from qnnc.runtime.arrays import as_array, by_name, checked_array

Run = Callable[[dict[str, Any]], list[NDArray[Any]]]


class Stream:
    """Get one from `Model.stream`. It serves one caller at a time, and streams are independent."""

    def __init__(
        self,
        run: Run,
        inputs: Sequence[TensorSpec],
        outputs: Sequence[TensorSpec],
        state: Mapping[str, str] | None,
        tied: Sequence[tuple[int, int]] = (),
        run_in_place: Run | None = None,
    ) -> None:
        if not (carried := carried_state(inputs, outputs, state)):
            raise InputError(
                "a stream needs state={input: output}, or past_key_values.* that present.* suit; "
                f"the inputs are {[each.name for each in inputs]}, "
                f"and the outputs {[each.name for each in outputs]}"
            )
        is_own = {*tied} <= {(each.input, each.output) for each in carried}
        self.in_place = tuple(inputs[index] for index, _ in tied) if is_own else ()
        """The inputs whose state is appended to where it lies."""
        self._run = run_in_place if run_in_place and self.in_place else run
        self._carried = {inputs[each.input].name: each for each in carried}
        self._specs = {spec.name: spec for spec in inputs if spec.name in self._carried}
        self._returned = sorted({*range(len(outputs))} - {each.output for each in carried})
        self.inputs = tuple(spec for spec in inputs if spec.name not in self._carried)
        self.outputs = tuple(outputs[index] for index in self._returned)
        self._input_names = {spec.name for spec in self.inputs}
        self._state: dict[str, NDArray[Any]] = {}
        """A run replaces it, or appends to it. So a failed one does not harm it."""

    def __copy__(self) -> "Stream":
        other = object.__new__(type(self))
        vars(other).update(vars(self), _state=self.state)
        return other

    def run(self, inputs: Mapping[str, ArrayLike] | ArrayLike) -> list[NDArray[Any]]:
        """As `Model.run`, without the state's inputs and outputs. Failing keeps the state."""
        if type(inputs) is not dict or inputs.keys() != self._input_names:
            inputs = by_name(inputs, self.inputs, "the stream")
        feeds = {**inputs, **self._state}
        if len(self._state) < len(self._carried):
            feeds |= self._starting_state(feeds)
        try:
            outputs = self._run(feeds)
        except InputError as error:
            if not any(repr(name) in str(error) for name in self._carried):
                raise
            shapes = {name: feeds[name].shape for name in self._carried if repr(name) in str(error)}
            raise InputError(
                f"{error}; the stream's state has the shapes {shapes}, until it is set or reset"
            ) from None
        state = {name: outputs[each.output] for name, each in self._carried.items()}
        self._state = state | {
            name: feeds[name] for name in state if _is_left_out(name, state[name])
        }
        return [outputs[index] for index in self._returned]

    def reset(self) -> None:
        """Start again, with any batch."""
        self._state = {}

    @property
    def state(self) -> dict[str, NDArray[Any]]:
        """Copies, by input name. Those that are left out start afresh, as all do at first."""
        return {name: array.copy() for name, array in self._state.items()}

    @state.setter
    def state(self, state: Mapping[str, ArrayLike]) -> None:
        if not isinstance(state, Mapping):
            raise InputError(f"the state must be a dict of arrays, not {type(state).__name__}")
        if unknown := [name for name in state if name not in self._specs]:
            raise InputError(f"the state has no {unknown[0]!r}, only {[*self._specs]}")
        self._state = {name: checked_array(self._specs[name], state[name]).copy() for name in state}

    def _starting_state(self, feeds: Mapping[str, Any]) -> dict[str, NDArray[Any]]:
        """Zeros for the state that is missing, as large as the other inputs make it."""
        values: dict[int | str, int] = {}
        for spec in (*self.inputs, *map(self._specs.__getitem__, self._state)):
            given = feeds[spec.name]
            if not hasattr(given, "shape"):
                given = as_array(given, f"input {spec.name!r}")
            if not spec.admits(shape := tuple(given.shape)):
                raise InputError(f"input {spec.name!r} must have shape {spec.shape}, not {shape}")
            values = dict(zip(spec.shape, shape, strict=True)) | values

        def zeros(spec: TensorSpec) -> NDArray[Any]:
            sizes = zip(spec.shape, self._carried[spec.name].start, strict=True)
            shape: list[Any] = [values.get(own, values.get(start, start)) for own, start in sizes]
            return np.zeros(shape, spec.dtype)

        return {name: zeros(spec) for name, spec in self._specs.items() if name not in self._state}

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, specs)) for specs in (self.inputs, self.outputs))
        return f"<qnnc.Stream of {[*self._carried]}: {inputs} -> {outputs}>"


def _is_left_out(name: str, present: NDArray[Any]) -> bool:
    """A merged decoder gives the encoder's keys and values once, and after that an empty batch."""
    return not present.size and present.ndim == 4 and not len(present) and name.startswith(PAST)
