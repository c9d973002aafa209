"""The `nn` dialect: the float and shape ops that imported graphs are made of."""

from xdsl.ir import Dialect

from qnnc.dialects.nn.elementwise import (
    AddOp,
    BiasAddOp,
    BinaryOp,
    CastOp,
    MaximumOp,
    MinimumOp,
    MulOp,
    SubtractOp,
)
from qnnc.dialects.nn.pooling import AveragePool, AvgPool2DOp, MaxPool2DOp, Pool
from qnnc.dialects.nn.products import (
    BatchMatmul,
    BatchMatmulOp,
    Conv2DOp,
    Convolution,
    Dense,
    DenseOp,
    FloatProduct,
    Product,
    convolution_properties,
)
from qnnc.dialects.nn.shapes import ReshapeOp, TransposeOp
from qnnc.dialects.nn.window import Window

NN = Dialect(
    "nn",
    [
        AddOp,
        AvgPool2DOp,
        BatchMatmulOp,
        BiasAddOp,
        CastOp,
        Conv2DOp,
        DenseOp,
        MaxPool2DOp,
        MaximumOp,
        MinimumOp,
        MulOp,
        ReshapeOp,
        SubtractOp,
        TransposeOp,
    ],
)
