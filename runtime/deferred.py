"""A model that compiles again when its inputs have sizes that no code so far is good for."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from logging import getLogger
from typing import Any

from numpy.typing import NDArray

from qnnc.errors import InputError, ModelError
from qnnc.runtime.artifact import Artifact
from qnnc.runtime.files import StrPath
from qnnc.runtime.model import Model, TensorSpec
from qnnc.runtime.sizing import Shape, bind

MAX_SPECIALIZATIONS = 8
_REMEMBERED_SHAPES = 1024

_log = getLogger("qnnc")


class DeferredModel(Model):
    """`general` is the code for all usual sizes, or else why there can be none.

    `specialize` compiles for the given values of the symbols. It fixes as few as it can.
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
        self._specializations: list[Model] = []
        """The most recently used first."""
        self._why_not_general = lru_cache(_REMEMBERED_SHAPES)(partial(_why_not, general))

    @property
    def general(self) -> Any:
        if isinstance(self._general, str):
            raise ModelError(f"{self._general}; fix it with shapes= or --shape")
        return self._general

    @property
    def artifact(self) -> Artifact:
        return self.general.artifact

    @property
    def arena_bytes(self) -> int | str:
        return self.general.arena_bytes

    def save(self, path: StrPath) -> None:
        self.general.save(path)

    def _run(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        shapes = tuple([array.shape for array in inputs])
        reason = self._why_not_general(shapes)
        return (self.general if reason is None else self._model_for(shapes, reason))._run(inputs)

    def _model_for(self, shapes: tuple[Shape, ...], reason: str) -> Model:
        models = self._specializations
        model = next((each for each in models if admits(each, shapes)), None)
        if model is None:
            values = bind(self.inputs, shapes)
            try:
                model = self._specialize(values)
            except ModelError as error:
                if isinstance(self._general, Model):
                    raise InputError(f"{reason}: {error}") from None
                raise ModelError(f"with sizes {values}: {error}") from None
            fixed = {spec.name: spec.shape for spec in model.inputs}
            _log.warning("specialized the model for %s, because %s", fixed, reason)
            self.instruction = model.instruction
        others = (each for each in models if each is not model)
        self._specializations = [model, *others][:MAX_SPECIALIZATIONS]
        return model


def admits(model: Model, shapes: Sequence[Shape]) -> bool:
    return _why_not(model, shapes) is None


def _why_not(model: Any, shapes: Sequence[Shape]) -> str | None:
    """Why a compiled model does not take inputs of these shapes, if it does not."""
    if isinstance(model, str):
        return model
    try:
        (model.sizing if hasattr(model, "sizing") else model.artifact.sizing).resolve(shapes)
    except InputError as error:
        return str(error)
    return None
