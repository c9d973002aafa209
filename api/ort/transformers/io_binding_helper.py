"""`TypeHelper`, with which Optimum converts its inputs and outputs."""

from importlib import import_module
from typing import Any

import numpy as np

from qnnc.ort.descriptions import ELEMENT_TYPES, type_name

_DTYPES = {type_name(dtype): dtype for dtype in ELEMENT_TYPES.values()}


class TypeHelper:
    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> type[np.generic]:
        if ort_type not in _DTYPES:
            raise ValueError(f"NumPy has no dtype for {ort_type}")
        return _DTYPES[ort_type].type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        dtype = np.dtype(TypeHelper.ort_type_to_numpy_type(ort_type))
        return getattr(import_module("torch"), dtype.name)
