"""What every compiled model offers, whatever runs it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qnnc.artifact import Artifact
from qnnc.artifact.index_ranges import STRAY_INDICES
from qnnc.artifact.padded_outputs import TRUE_SHAPES, trimmed
from qnnc.artifact.sizing import Shape, Sizing
from qnnc.artifact.state import NEXT_VARIABLE, VARIABLE, fresh_variables
from qnnc.artifact.tensor_spec import TensorSpec
from qnnc.runtime.arrays import by_name, checked_array, is_ready
from qnnc.runtime.files import StrPath, check_writable
from qnnc.runtime.stream import Stream


class Model(ABC):
    """A model that is ready to run. Get one from `qnnc.compile` or `qnnc.load`."""

    sizing: Sizing
    _tied: tuple[tuple[int, int], ...] = ()
    """The inputs and outputs that `_run_in_place` may make one."""
    _check_destination: Callable[[StrPath], None] = staticmethod(check_writable)
    """`qnnc.compile` puts one here that knows which files it read."""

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
        hidden = TRUE_SHAPES, STRAY_INDICES
        self._all_inputs = tuple(inputs)
        self._all_outputs = tuple(spec for spec in outputs if spec.name not in hidden)
        """With the model's variables, which come last, and which only a stream carries on."""
        self.inputs = tuple(n for n in self._all_inputs if not n.name.startswith(VARIABLE))
        self.outputs = tuple(n for n in self._all_outputs if not n.name.startswith(NEXT_VARIABLE))
        self._input_names = {spec.name for spec in inputs}

    def run(self, inputs: Mapping[str, ArrayLike] | ArrayLike) -> list[NDArray[Any]]:
        """The outputs, in the graph's order, for arrays keyed by input name.

        A model with one input also takes the array alone.
        """
        return self._run_afresh(self._run, inputs)

    def _run_afresh(self, run: Callable[[Sequence[Any]], list[Any]], inputs: Any) -> list[Any]:
        if len(self._all_inputs) > len(self.inputs):
            fresh = fresh_variables(self._all_inputs)
            given = by_name(inputs, self.inputs, "the model")
            return self._run_with(run, {**given, **fresh})[: len(self.outputs)]
        return self._run_with(run, inputs)

    def _run_with(
        self,
        run: Callable[[Sequence[NDArray[Any]]], list[NDArray[Any]]],
        inputs: Mapping[str, ArrayLike] | ArrayLike,
        caches: Container[str] = (),
    ) -> list[NDArray[Any]]:
        """`caches` name the inputs that `run` takes as they are."""
        if type(inputs) is not dict or inputs.keys() != self._input_names:
            inputs = by_name(inputs, self._all_inputs, "the model")
        arrays = []
        for spec in self._all_inputs:
            array = inputs[spec.name]
            is_taken = spec.name in caches or is_ready(array, spec.dtype)
            arrays.append(array if is_taken else self._checked(spec, array))
        for array in arrays:
            if not array.nbytes and (shapes := self._empty_shapes([n.shape for n in arrays])):
                return [
                    np.empty(each, spec.dtype)
                    for each, spec in zip(shapes, self._all_outputs, strict=False)
                ]
        outputs = run(arrays)
        is_whole = len(outputs) == len(self._all_outputs)
        return outputs if is_whole else trimmed(outputs[:-1], outputs[-1])

    def stream(self, state: Mapping[str, str] | None = None) -> Stream:
        """A new stream, in which each input that `state` names takes an output of the run before.

        Each `past_key_values.*` takes its `present.*` without being named, and the variables of a
        TFLite model keep their values.
        """
        return self._new_stream(self._all_inputs, state)

    def _new_stream(self, inputs: Sequence[TensorSpec], state: Mapping[str, str] | None) -> Stream:
        run, caches = partial(self._run_with, self._run), {inputs[n].name for n, _ in self._tied}
        in_place = partial(self._run_with, self._run_in_place, caches=caches)
        return Stream(run, inputs, self._all_outputs, state, self._tied, in_place)

    def save(self, path: StrPath) -> None:
        """Write a `.qnnc` file for `qnnc.load`, but never over a file that `compile` read."""
        self._check_destination(path)
        self._write(path)

    @abstractmethod
    def _write(self, path: StrPath) -> None: ...

    @abstractmethod
    def _run(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        """Each input is contiguous and aligned, and has its spec's dtype.

        The shapes are yet to be checked, by `Sizing.resolve`, so that a model may remember them.
        Outputs keep their padding, and the true shapes then follow them.
        """

    def _run_in_place(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        """As `_run`, but each tied input and its output may be views of one larger buffer."""
        caches = {index for index, _ in self._tied}
        return self._run(
            [np.asarray(n, order="C") if at in caches else n for at, n in enumerate(inputs)]
        )

    def _empty_shapes(self, shapes: Sequence[Shape]) -> list[Shape] | None:
        """Of the outputs, if no code runs for these empty inputs."""
        return self.sizing.resolve_empty(shapes, self._all_outputs)

    def _checked(self, spec: TensorSpec, values: Any) -> Any:
        """One input, as `_run` takes it."""
        return checked_array(spec, values)

    def __repr__(self) -> str:
        inputs, outputs = (", ".join(map(str, specs)) for specs in (self.inputs, self.outputs))
        return f"<qnnc.Model for {self.target}: {inputs} -> {outputs}>"


class CompiledModel(Model):
    """A model that runs an artifact's code."""

    def __init__(self, artifact: Artifact) -> None:
        super().__init__(artifact.target, artifact.instruction, artifact.inputs, artifact.outputs)
        self.artifact = artifact
        self.sizing = artifact.sizing

    @property
    def arena_bytes(self) -> int | str:
        """The memory that one run needs for its intermediate tensors: a number, or a formula."""
        return self.artifact.arena_bytes

    def _write(self, path: StrPath) -> None:
        from qnnc.runtime.qnnc_file import write_artifact  # which a library starts sooner without

        write_artifact(self.artifact, path)
