"""ml_dtypes is slow to import, so a compile does without it until a model has one of its types."""

import numpy as np
import pytest
from fresh_python import run_python
from onnx import TensorProto, helper, numpy_helper
from support import DIGITS, assert_same_bits

from qnnc.dialects.tensors import TENSOR_DTYPES
from qnnc.frontend.onnx.element_types import read_tensor, tensor_dtype

COMPILE_AND_USE_ONNX = """
import sys, qnnc
qnnc.compile(sys.argv[1], "reference")
print("ml_dtypes" in sys.modules)
import onnx
print(onnx._mapping.TENSOR_TYPE_MAP[onnx.TensorProto.INT4].np_dtype)
print(onnx.helper.tensor_dtype_to_np_dtype(onnx.TensorProto.BFLOAT16))
import ml_dtypes
print(type(ml_dtypes) is type(sys), onnx.numpy_helper.ml_dtypes.int4 is ml_dtypes.int4)
"""


def test_onnx_imports_ml_dtypes_when_it_first_needs_it():
    printed = run_python(COMPILE_AND_USE_ONNX, DIGITS)
    assert printed.split() == ["False", "int4", "bfloat16", "True", "True"]


@pytest.mark.parametrize("dtype", TENSOR_DTYPES, ids=str)
def test_tensors_are_read_as_onnx_reads_them(dtype):
    ends = [np.iinfo(dtype).min, np.iinfo(dtype).max] if dtype.kind in "iu" else [-0.1, np.inf]
    array = np.array([[0, 1], ends], dtype)
    raw = numpy_helper.from_array(array)
    assert tensor_dtype(raw.data_type) == dtype
    listed = helper.make_tensor("", raw.data_type, array.shape, array)
    empty = TensorProto(data_type=raw.data_type, dims=[2, 0])
    for tensor in (raw, listed, empty):
        assert_same_bits([read_tensor(tensor)], [numpy_helper.to_array(tensor)])
