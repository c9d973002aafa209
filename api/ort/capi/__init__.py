"""ONNX Runtime's inner modules, from which programs import although they are not public.

Under the name `onnxruntime.capi` they are imported a second time, so they define nothing.
"""

from qnnc.ort.capi import (
    _pybind_state,
    onnxruntime_inference_collection,
    onnxruntime_pybind11_state,
)

__all__ = ["_pybind_state", "onnxruntime_inference_collection", "onnxruntime_pybind11_state"]
