"""The `qnn` dialect: quantized ops, whose scales and zero points are operands."""

from xdsl.ir import Dialect

from qnnc.dialects.qnn.conversions import DequantizeOp, QuantizeOp, RequantizeOp
from qnnc.dialects.qnn.elementwise import AddOp
from qnnc.dialects.qnn.parameters import Forms, Quantization, ScaledOp, is_scalar
from qnnc.dialects.qnn.pooling import AvgPool2DOp
from qnnc.dialects.qnn.products import BatchMatmulOp, Conv2DOp, DenseOp, QuantizedProduct

QNN = Dialect(
    "qnn",
    [AddOp, AvgPool2DOp, BatchMatmulOp, Conv2DOp, DenseOp, DequantizeOp, QuantizeOp, RequantizeOp],
)
