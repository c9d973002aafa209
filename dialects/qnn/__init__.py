"""The `qnn` dialect: quantized ops, whose scales and zero points are operands."""

from xdsl.ir import Dialect

from qnnc.dialects.qnn.blocks import BlockedOp, DequantizeBlocksOp, QuantizeBlocksOp
from qnnc.dialects.qnn.concatenate import ConcatenateOp
from qnnc.dialects.qnn.conversions import DequantizeOp, QuantizeOp, RequantizeOp
from qnnc.dialects.qnn.dynamic import (
    DynamicQuantizeOp,
    SimulatedDequantizeOp,
    SimulatedOp,
    SimulatedQuantizeOp,
)
from qnnc.dialects.qnn.elementwise import AdditiveOp, AddOp, BinaryOp, MulOp, SubtractOp
from qnnc.dialects.qnn.fixed_point import MeanPool2DOp, RescaleOp
from qnnc.dialects.qnn.functions import (
    TABLE_OPS,
    AbsOp,
    ErfOp,
    ExpOp,
    FunctionOp,
    GeluOp,
    HardSwishOp,
    LeakyReluOp,
    LogOp,
    RsqrtOp,
    SigmoidOp,
    SoftmaxOp,
    SqrtOp,
    TableOp,
    TanhOp,
)
from qnnc.dialects.qnn.packed import (
    FLOAT_BITS,
    PACKED_BITS,
    PackedDenseOp,
    PackedGatherOp,
    PackedOp,
    can_pack,
)
from qnnc.dialects.qnn.parameters import Forms, Quantization, ScaledOp, are_known_equal, is_scalar
from qnnc.dialects.qnn.pooling import AvgPool2DOp
from qnnc.dialects.qnn.products import (
    BatchMatmulOp,
    Conv2DOp,
    Conv2DTransposeOp,
    DenseOp,
    QuantizedProduct,
)
from qnnc.dialects.qnn.rounding import HALF_EVEN, ROUNDINGS, TO_NEAREST, TWICE, UPWARD

QNN = Dialect(
    "qnn",
    [
        AbsOp,
        AddOp,
        AvgPool2DOp,
        BatchMatmulOp,
        ConcatenateOp,
        Conv2DOp,
        Conv2DTransposeOp,
        DenseOp,
        DequantizeBlocksOp,
        DequantizeOp,
        DynamicQuantizeOp,
        ErfOp,
        ExpOp,
        GeluOp,
        HardSwishOp,
        LeakyReluOp,
        LogOp,
        MeanPool2DOp,
        MulOp,
        PackedDenseOp,
        PackedGatherOp,
        QuantizeBlocksOp,
        QuantizeOp,
        RequantizeOp,
        RescaleOp,
        RsqrtOp,
        SigmoidOp,
        SimulatedDequantizeOp,
        SimulatedQuantizeOp,
        SoftmaxOp,
        SqrtOp,
        SubtractOp,
        TanhOp,
    ],
)
