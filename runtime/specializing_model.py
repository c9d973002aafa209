"""A model that compiles again when its inputs have sizes that no code so far is good for."""

from collections import OrderedDict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache, partial
from logging import getLogger
from typing import Any

from numpy.typing import NDArray

from qnnc.artifact import Artifact
from qnnc.artifact.sizing import Shape, bind
from qnnc.artifact.tensor_spec import TensorSpec
from qnnc.errors import InputError, ModelError
from qnnc.runtime.files import StrPath
from qnnc.runtime.forking import ProcessLock
from qnnc.runtime.model import Model
from qnnc.runtime.stream import Stream

FIX_IT = "fix it with shapes= or --shape"
MAX_SPECIALIZATIONS = 8
_REMEMBERED_SHAPES = 1024

_log = getLogger("qnnc")


class SpecializingModel(Model):
    """`general` is the code for all usual sizes, or else why there can be none.

    `specialize` compiles for the given values of the symbols. It fixes as few as it can, and it
    must pickle.
    """

    def __init__(
        self,
        target: str,
        inputs: Sequence[TensorSpec],
        outputs: Sequence[TensorSpec],
        general: Model | str,
        specialize: Callable[[dict[str, int]], Model],
    ) -> None:
        instruction = general.instruction if isinstance(general, Model) else None
        super().__init__(target, instruction, inputs, outputs)
        self._general, self._specialize = general, specialize
        self._tied = general._tied if isinstance(general, Model) else ()
        self._specializations: OrderedDict[Model, None] = OrderedDict()
        """The most recently used last. Each operation on it is atomic."""
        self._compiling = ProcessLock()
        self._why_not_general = _remembering_why_not(general)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {
            "_why_not_general": None,
            "_specializations": self._specializations.copy(),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._why_not_general = _remembering_why_not(self._general)

    @property
    def general(self) -> Any:
        if isinstance(self._general, str):
            raise ModelError(f"{self._general}; {FIX_IT}")
        return self._general

    @property
    def artifact(self) -> Artifact:
        return self.general.artifact

    @property
    def arena_bytes(self) -> int | str:
        return self.general.arena_bytes

    def stream(self, state: Mapping[str, str] | None = None) -> Stream:
        # Compiling gives one name to sizes that must be equal, which ties a state to its batch.
        inputs = self.inputs if isinstance(self._general, str) else self._general.inputs
        return self._new_stream(inputs, state)

    def _write(self, path: StrPath) -> None:
        self.general.save(path)

    def _run(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        return self._model_for(tuple([array.shape for array in inputs]))._run(inputs)

    def _run_in_place(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        model = self._model_for(tuple([array.shape for array in inputs]))
        return (model if model._tied == self._tied else super())._run_in_place(inputs)

    def _empty_shapes(self, shapes: Sequence[Shape]) -> list[Shape] | None:
        values = self._bind(shapes)
        if all(shape[:1] == (0,) for shape in shapes):
            return self._shapes_for_empty_batch(shapes, values)
        with suppress(InputError, ModelError):
            if any(shape[:1] == (0,) for shape in shapes):
                return self._shapes_for_empty_batch(shapes, values)
            return self.general._empty_shapes(shapes)
        return None  # it is compiled for that

    def _shapes_for_empty_batch(
        self, shapes: Sequence[Shape], values: Mapping[str, int]
    ) -> list[Shape] | None:
        of_one = tuple(tuple(size or 1 for size in shape) for shape in shapes)
        model = self._model_for(of_one)
        if all(spec.admits(shape) for spec, shape in zip(model.inputs, shapes, strict=True)):
            return model._empty_shapes(shapes)
        # The code is for a batch of 1, so only the file's own names tell where the batch goes.
        empty = [name for name, value in values.items() if value == 0]
        results: list[Shape] = []
        for spec, shape in zip(
            self.outputs, model.sizing.resolve(of_one).output_shapes, strict=False
        ):
            if len(spec.shape) != len(shape) or not any(name in empty for name in spec.shape):
                raise InputError(
                    f"the batch is empty, and the shape of output {spec} is unknown for that"
                )
            pairs = zip(spec.shape, shape, strict=True)
            results.append(tuple(0 if name in empty else size for name, size in pairs))
        return results

    def _bind(self, shapes: Sequence[Shape]) -> dict[str, int]:
        return bind(self.inputs, shapes, {size for spec in self.inputs for size in spec.shape})

    def _model_for(self, shapes: tuple[Shape, ...]) -> Model:
        if (reason := self._why_not_general(shapes)) is None:
            return self.general
        if (model := self._known(shapes)) is None:
            with self._compiling:  # so that callers with the same new sizes share one compile
                model = self._known(shapes) or self._compiled(shapes, reason)
        return model

    def _known(self, shapes: tuple[Shape, ...]) -> Model | None:
        for model in list(self._specializations)[::-1]:
            if admits(model, shapes):
                with suppress(KeyError):  # another thread has dropped it
                    self._specializations.move_to_end(model)
                return model
        return None

    def _compiled(self, shapes: tuple[Shape, ...], reason: str) -> Model:
        values = self._bind(shapes)
        try:
            model = self._specialize(values)
        except ModelError as error:
            if isinstance(self._general, Model):
                if any(0 in shape for shape in shapes):  # it says which output would have no value
                    self._general._empty_shapes(shapes)
                raise InputError(f"{reason}: {error}") from None
            given = {spec.name: shape for spec, shape in zip(self.inputs, shapes, strict=True)}
            raise ModelError(f"with shapes {given}: {error}") from None
        fixed = {spec.name: spec.shape for spec in model.inputs}
        _log.warning("specialized the model for %s, because %s", fixed, reason)
        self.instruction = model.instruction
        self._specializations[model] = None
        while len(self._specializations) > MAX_SPECIALIZATIONS:
            self._specializations.popitem(last=False)
        return model


def admits(model: Model, shapes: Sequence[Shape]) -> bool:
    return _why_not(model, shapes) is None


def _remembering_why_not(model: Model | str) -> Callable[[tuple[Shape, ...]], str | None]:
    return lru_cache(_REMEMBERED_SHAPES)(partial(_why_not, model))


def _why_not(model: Model | str, shapes: Sequence[Shape]) -> str | None:
    """Why a compiled model does not take inputs of these shapes, if it does not."""
    if isinstance(model, str):
        return model
    try:
        model.sizing.checked_values(shapes)
    except InputError as error:
        return str(error)
    return None
