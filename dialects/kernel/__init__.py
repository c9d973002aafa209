"""The `kernel` dialect: what the stages below linalg need and xDSL lacks."""

from xdsl.ir import Dialect

from qnnc.dialects.kernel.dot import DotOp
from qnnc.dialects.kernel.launch import LaunchOp
from qnnc.dialects.kernel.vectors import CastOp, CompareOp, ExtractElementOp, SelectOp

KERNEL = Dialect("kernel", [CastOp, CompareOp, DotOp, ExtractElementOp, LaunchOp, SelectOp])
