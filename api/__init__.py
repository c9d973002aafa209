"""qnnc compiles quantized neural networks to exact, fast native code."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from qnnc.errors import InputError, ModelError, QnncError, TargetError, UnsupportedError
from qnnc.garbage import set_aside_as_lasting, without_garbage_collection
from qnnc.installation import needing_compiler

if TYPE_CHECKING:
    from qnnc import ort as ort
    from qnnc.artifact.tensor_spec import TensorSpec
    from qnnc.compiler import compile
    from qnnc.decoder import Decoder
    from qnnc.exporter import export
    from qnnc.frontend.builder import Builder
    from qnnc.loader import load
    from qnnc.quantizer import calibrate, compare, quantize
    from qnnc.runtime.gpu.tensors import DeviceTensor
    from qnnc.runtime.model import Model
    from qnnc.runtime.stream import Stream

    __version__: str


__all__ = [
    "Builder",
    "Decoder",
    "DeviceTensor",
    "InputError",
    "Model",
    "ModelError",
    "QnncError",
    "Stream",
    "TargetError",
    "TensorSpec",
    "UnsupportedError",
    "calibrate",
    "compare",
    "compile",
    "export",
    "load",
    "quantize",
]

# Imported on first use, so that loading a saved model pulls in neither xDSL nor onnx.
_HOMES = {
    "Builder": "qnnc.frontend.builder",
    "Decoder": "qnnc.decoder",
    "DeviceTensor": "qnnc.runtime.gpu.tensors",
    "Model": "qnnc.runtime.model",
    "Stream": "qnnc.runtime.stream",
    "TensorSpec": "qnnc.artifact.tensor_spec",
    "calibrate": "qnnc.quantizer",
    "compare": "qnnc.quantizer",
    "compile": "qnnc.compiler",
    "export": "qnnc.exporter",
    "load": "qnnc.loader",
    "quantize": "qnnc.quantizer",
}


def _find(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("qnnc")
    if name == "ort":
        return import_module("qnnc.ort")
    if name not in _HOMES:
        raise AttributeError(f"module 'qnnc' has no attribute {name!r}")
    with without_garbage_collection():
        is_new = _HOMES[name] not in sys.modules
        with needing_compiler(f"qnnc.{name}"):
            home = import_module(_HOMES[name])
        if is_new:
            set_aside_as_lasting()
        return getattr(home, name)


if not TYPE_CHECKING:  # a type checker would take any misspelt name for one of its results
    __getattr__ = _find


def __dir__() -> list[str]:
    return __all__
