"""A model with symbolic sizes, which its inputs fix when it is run."""

from collections.abc import Callable, Sequence
from functools import lru_cache
from logging import getLogger
from typing import Any

from numpy.typing import NDArray

from qnnc.errors import InputError, ModelError
from qnnc.runtime.files import StrPath
from qnnc.runtime.model import Model, TensorSpec

MAX_SPECIALIZATIONS = 8

Shapes = dict[str, tuple[int, ...]]

_log = getLogger("qnnc")


class DeferredModel(Model):
    """Compiles once for each set of input shapes, and keeps the most recently used."""

    def __init__(
        self,
        target: str,
        inputs: Sequence[TensorSpec],
        outputs: Sequence[TensorSpec],
        compile: Callable[[Shapes], Model],
    ) -> None:
        super().__init__(target, None, inputs, outputs)
        names = [spec.name for spec in inputs]

        @lru_cache(MAX_SPECIALIZATIONS)
        def specialize(*shapes: tuple[int, ...]) -> Model:
            named = dict(zip(names, shapes, strict=True))
            _log.info("compiling for input shapes %s", named)
            try:
                return compile(named)
            except ModelError as error:
                raise type(error)(f"with input shapes {named}: {error}") from None

        self._specialize = specialize

    def save(self, path: StrPath) -> None:
        symbolic = [spec for spec in self.inputs if not spec.is_fixed]
        raise ModelError(
            f"input {symbolic[0]} has symbolic sizes; fix them with shapes= or --shape to save"
        )

    def _run(self, inputs: Sequence[NDArray[Any]]) -> list[NDArray[Any]]:
        sizes: dict[str, int] = {}
        for spec, array in zip(self.inputs, inputs, strict=True):
            for name, size in zip(spec.shape, array.shape, strict=True):
                if isinstance(name, str) and name != "?" and sizes.setdefault(name, size) != size:
                    raise InputError(
                        f"input {spec.name!r} has {name} = {size}, and another has {sizes[name]}"
                    )
        return self._specialize(*(array.shape for array in inputs))._run(inputs)
