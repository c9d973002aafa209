"""Builder methods for sums of products. Each result is wide enough to hold every possible sum."""

from xdsl.ir import Attribute, SSAValue

from qnnc.dialects import nn, qnn
from qnnc.dialects.tensors import dtype_of, shape_of
from qnnc.errors import ModelError
from qnnc.frontend.arguments import Ints, to_int, to_ints, to_window
from qnnc.frontend.builder.core import BuilderCore, Operand, checked
from qnnc.transforms.integer_ranges import exact_product


class ProductMethods(BuilderCore):
    @checked
    def conv2d(
        self,
        x: Operand,
        weights: Operand,
        *,
        input_zero_point: Operand = 0,
        weight_zero_point: Operand = 0,
        strides: Ints = 1,
        dilations: Ints = 1,
        padding: Ints = 0,
        groups: int = 1,
        layout: str = "NCHW",
        kernel_layout: str = "OIHW",
    ) -> SSAValue:
        """`padding` is top, left, bottom, right.

        With a group for each of C channels, O and I may also be C and the multiplier m. Filter
        `(c, j)` then gives output channel `c * m + j`.
        """
        x = self._from_layout("x", x, layout, "NCHW")
        weights = self._from_layout("weights", weights, kernel_layout, "OIHW")
        groups, (filters, depth, *kernel) = to_int("groups", groups), shape_of(weights)
        if groups == filters == shape_of(x)[1] and min(groups, depth) > 1:
            weights = self._reshaped(weights, (filters * depth, 1, *kernel))
        properties = nn.convolution_properties(to_window(1, strides, dilations, padding), groups)
        sums = self._product(
            qnn.Conv2DOp, x, input_zero_point, weights, weight_zero_point, **properties
        )
        return self._to_layout(sums, layout, "NCHW")

    @checked
    def conv1d(
        self,
        x: Operand,
        weights: Operand,
        *,
        input_zero_point: Operand = 0,
        weight_zero_point: Operand = 0,
        strides: Ints = 1,
        dilations: Ints = 1,
        padding: Ints = 0,
        groups: int = 1,
        layout: str = "NCW",
        kernel_layout: str = "OIW",
    ) -> SSAValue:
        """`conv2d` over an image of one row. `padding` is left, right."""
        x = self._from_layout("x", x, layout, "NCW")
        weights = self._from_layout("weights", weights, kernel_layout, "OIW")
        if len(sides := to_ints("padding", padding, 2)) != 2:
            raise ModelError(f"padding must be 1 or 2 integers (left, right), not {list(sides)}")
        sums = self.conv2d(
            self._as_one_row(x),
            self._as_one_row(weights),
            input_zero_point=input_zero_point,
            weight_zero_point=weight_zero_point,
            strides=(1, to_int("strides", strides)),
            dilations=(1, to_int("dilations", dilations)),
            padding=(0, sides[0], 0, sides[1]),
            groups=groups,
        )
        batch, channels, _, width = shape_of(sums)
        return self._to_layout(self._reshaped(sums, (batch, channels, width)), layout, "NCW")

    @checked
    def conv2d_transpose(
        self,
        x: Operand,
        weights: Operand,
        *,
        input_zero_point: Operand = 0,
        weight_zero_point: Operand = 0,
        strides: Ints = 1,
        dilations: Ints = 1,
        padding: Ints = 0,
        output_padding: Ints = 0,
        groups: int = 1,
        layout: str = "NCHW",
        kernel_layout: str = "IOHW",
    ) -> SSAValue:
        """`padding` is cut off the result, and `output_padding` extends its bottom and right.

        O counts the outputs of one group. A vector of weight zero points covers all the groups.
        """
        x = self._from_layout("x", x, layout, "NCHW")
        weights = self._from_layout("weights", weights, kernel_layout, "IOHW")
        properties = nn.transposed_convolution_properties(
            to_window(1, strides, dilations, padding),
            to_int("groups", groups),
            to_ints("output_padding", output_padding, 2),
        )
        sums = self._product(
            qnn.Conv2DTransposeOp, x, input_zero_point, weights, weight_zero_point, **properties
        )
        return self._to_layout(sums, layout, "NCHW")

    @checked
    def dense(
        self,
        x: Operand,
        weights: Operand,
        *,
        input_zero_point: Operand = 0,
        weight_zero_point: Operand = 0,
    ) -> SSAValue:
        """Multiply `x (..., depth)` by the transpose of `weights (units, depth)`."""
        return self._product(qnn.DenseOp, x, input_zero_point, weights, weight_zero_point)

    @checked
    def dense_pack(
        self,
        x: Operand,
        weights: Operand,
        *,
        input_zero_point: Operand = 0,
        weight_zero_point: Operand = 0,
        kernel_layout: str = "NCnc",
    ) -> SSAValue:
        """`dense` with weights in tiles of n units by c depths: `(units / n, depth / c, n, c)`."""
        tiles = self._from_layout("weights", weights, kernel_layout, "NnCc")
        outer_units, inner_units, outer_depth, inner_depth = shape_of(tiles)
        weights = self._reshaped(tiles, (outer_units * inner_units, outer_depth * inner_depth))
        return self._product(qnn.DenseOp, x, input_zero_point, weights, weight_zero_point)

    @checked
    def batch_matmul(
        self,
        x: Operand,
        weights: Operand,
        *,
        input_zero_point: Operand = 0,
        weight_zero_point: Operand = 0,
        transpose_lhs: bool = False,
        transpose_rhs: bool = False,
    ) -> SSAValue:
        """Multiply `x (..., rows, depth)` by `weights (..., depth, units)`.

        A transposed operand is given with its last two axes swapped.
        """
        x = self._matrices("x", x, transpose_lhs)
        weights = self._matrices("weights", weights, transpose_rhs)
        return self._product(qnn.BatchMatmulOp, x, input_zero_point, weights, weight_zero_point)

    def _as_one_row(self, value: SSAValue) -> SSAValue:
        *outer, width = shape_of(value)
        return self._reshaped(value, (*outer, 1, width))

    def _matrices(self, role: str, operand: Operand, is_transposed: bool) -> SSAValue:
        value = self._value(role, operand)
        axes = list(range(len(shape_of(value))))
        return self._transposed(value, axes[:-2] + axes[-2:][::-1]) if is_transposed else value

    def _product(
        self,
        kind: type[qnn.QuantizedProduct],
        x: Operand,
        input_zero_point: Operand,
        weights: Operand,
        weight_zero_point: Operand,
        **properties: Attribute | None,
    ) -> SSAValue:
        x, weights = self._value("x", x), self._value("weights", weights)
        input_zero_point = self._value("input_zero_point", input_zero_point, dtype_of(x))
        weight_zero_point = self._value("weight_zero_point", weight_zero_point, dtype_of(weights))
        return self._add(
            exact_product(kind, x, input_zero_point, weights, weight_zero_point, **properties)
        )
