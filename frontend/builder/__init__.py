"""Building a model from Python."""

from qnnc.frontend.builder.conversions import ConversionMethods
from qnnc.frontend.builder.elementwise import ElementwiseMethods
from qnnc.frontend.builder.functions import FunctionMethods
from qnnc.frontend.builder.pooling import PoolMethods
from qnnc.frontend.builder.products import ProductMethods
from qnnc.frontend.builder.shapes import ShapeMethods


class Builder(
    ConversionMethods,
    ElementwiseMethods,
    FunctionMethods,
    PoolMethods,
    ProductMethods,
    ShapeMethods,
):
    """Builds a model op by op. Each method checks its arguments and infers its result's type.

    Scales and zero points may be scalars, or vectors along `axis`. Images are NCHW by default.
    """
