"""`InferenceSession`."""

import os
from collections.abc import Callable, Mapping, Sequence
from copy import deepcopy
from threading import Thread
from typing import Any

from numpy.typing import NDArray

from qnnc.errors import InputError, QnncError
from qnnc.installation import needing_compiler
from qnnc.ort.binding import IOBinding, OrtValue
from qnnc.ort.descriptions import ModelMetadata, NodeArg
from qnnc.ort.engine import Engine, LoadedEngine
from qnnc.ort.exceptions import MissingInput, NoSuchFile
from qnnc.ort.options import RunOptions, SessionOptions
from qnnc.ort.providers import CPU, Providers, check_providers
from qnnc.runtime.files import StrPath
from qnnc.runtime.qnnc_file import is_compiled

Names = Sequence[str] | None
"""Of outputs. Without any, all are meant."""


class InferenceSession:
    """Compiles an ONNX model, or loads a compiled one. Any number of threads may run it."""

    def __init__(
        self,
        path_or_bytes: StrPath | bytes,
        sess_options: SessionOptions | None = None,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
        **ignored: object,
    ) -> None:
        if not isinstance(path_or_bytes, str | os.PathLike | bytes):
            raise TypeError(f"a model is a path or bytes, not {type(path_or_bytes).__name__}")
        self._sess_options = deepcopy(sess_options) or SessionOptions()
        self._sess_options.check()
        check_providers(providers, self._sess_options.may_fall_back)
        self._engine = _open(path_or_bytes, self._sess_options)
        self._required = {each.name for each in self._engine.inputs}
        self._places = {each.name: place for place, each in enumerate(self._engine.outputs)}

        # Libraries read these, and `_sess_options`, although ONNX Runtime keeps them private.
        is_bytes = isinstance(path_or_bytes, bytes)
        self._model_path = None if is_bytes else os.fspath(path_or_bytes)
        self._model_bytes = path_or_bytes if is_bytes else None
        self._inputs_meta, self._outputs_meta = self._engine.inputs, self._engine.outputs
        self._model_meta = self._engine.metadata
        self._providers, self._provider_options = [CPU], {CPU: dict[str, str]()}

    def run(
        self,
        output_names: Names,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[NDArray[Any]]:
        """An input whose value is None counts as left out."""
        feeds = {name: value for name, value in input_feed.items() if value is not None}
        if not feeds.keys() >= self._required:
            missing = [each.name for each in self._engine.inputs if each.name not in feeds]
            raise MissingInput(f"the inputs {missing} are missing from {[*feeds]}")
        places = None if output_names is None else [*map(self._place_of, output_names)]
        if run_options is not None and run_options.terminate:
            raise QnncError("the run did not start, because its options say to terminate")
        outputs = self._engine.run(feeds)
        return [outputs[place] for place in places] if places else outputs

    def _place_of(self, name: str) -> int:
        if name not in self._places:
            raise InputError(f"unknown output {name!r}; the outputs are {[*self._places]}")
        return self._places[name]

    def run_with_ort_values(
        self,
        output_names: Names,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        return [*map(OrtValue, self.run(output_names, input_dict_ort_values, run_options))]

    def run_async(
        self,
        output_names: Names,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[NDArray[Any]], Any, str], object],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Another thread calls back with the outputs, `user_data`, and an error's text or ""."""
        feeds = dict(input_feed)

        def work() -> None:
            try:
                outputs, failure = self.run(output_names, feeds, run_options), ""
            except Exception as error:  # the caller would otherwise wait for ever
                outputs, failure = [], str(error) or repr(error)
            callback(outputs, user_data, failure)

        Thread(target=work, name="qnnc-run").start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if not iobinding.outputs:
            raise InputError("no output is bound")
        iobinding.deliver(self.run([*iobinding.outputs], iobinding.inputs, run_options))

    def get_inputs(self) -> list[NodeArg]:
        return list(self._engine.inputs)

    def get_outputs(self) -> list[NodeArg]:
        return list(self._engine.outputs)

    def get_overridable_initializers(self) -> list[NodeArg]:
        return list(self._engine.overridable)

    def get_modelmeta(self) -> ModelMetadata:
        return self._engine.metadata

    def get_session_options(self) -> SessionOptions:
        return self._sess_options

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return deepcopy(self._provider_options)

    def set_providers(
        self,
        providers: Providers | None = None,
        provider_options: Sequence[Mapping[Any, Any]] | None = None,
    ) -> None:
        check_providers(providers, self._sess_options.may_fall_back)

    def enable_fallback(self) -> None:
        """Does nothing: there is no other provider that could fail."""

    disable_fallback = enable_fallback

    def end_profiling(self) -> str:
        """The name of the profile, which is empty when there is none."""
        return ""


def _open(source: StrPath | bytes, options: SessionOptions) -> Engine:
    if not isinstance(source, bytes):
        if not os.path.exists(source):  # noqa: PTH110, since `Path` raises for a long name
            raise NoSuchFile(f"cannot read {source}: there is no such file")
        if is_compiled(source):
            return LoadedEngine(source, options)
    with needing_compiler("an ONNX model"):
        from qnnc.ort.onnx_engine import OnnxEngine

    return OnnxEngine(source, options)
