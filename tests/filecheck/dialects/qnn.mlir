// RUN: %roundtrip

// CHECK-LABEL: @quantize(
// CHECK-NEXT: %y = qnn.quantize %x to(%s, %z) : ({{.*}}) -> tensor<2x3xui8>
func.func @quantize(%x: tensor<2x3xf32>, %s: tensor<f32>, %z: tensor<ui8>) {
  %y = qnn.quantize %x to(%s, %z)
    : (tensor<2x3xf32>, tensor<f32>, tensor<ui8>) -> tensor<2x3xui8>
  return
}

// CHECK-LABEL: @vector_scale(
// CHECK-NEXT: %y = qnn.quantize %x to(%s, %z) axis 1 : ({{.*}}) -> tensor<2x3xi8>
func.func @vector_scale(%x: tensor<2x3xf32>, %s: tensor<3xf32>, %z: tensor<i8>) {
  %y = qnn.quantize %x to(%s, %z) axis 1
    : (tensor<2x3xf32>, tensor<3xf32>, tensor<i8>) -> tensor<2x3xi8>
  return
}

// CHECK-LABEL: @vector_zero_point(
// CHECK-NEXT: %y = qnn.dequantize %x from(%s, %z) axis -2 : ({{.*}}) -> tensor<2x3xf32>
func.func @vector_zero_point(%x: tensor<2x3xi8>, %s: tensor<1xf32>, %z: tensor<2xi8>) {
  %y = qnn.dequantize %x from(%s, %z) axis -2
    : (tensor<2x3xi8>, tensor<1xf32>, tensor<2xi8>) -> tensor<2x3xf32>
  return
}

// CHECK-LABEL: @one_element_needs_no_axis(
// CHECK-NEXT: %y = qnn.dequantize %x from(%s, %z) : ({{.*}}) -> tensor<3xf32>
func.func @one_element_needs_no_axis(%x: tensor<3xi32>, %s: tensor<1xf32>, %z: tensor<1xi32>) {
  %y = qnn.dequantize %x from(%s, %z)
    : (tensor<3xi32>, tensor<1xf32>, tensor<1xi32>) -> tensor<3xf32>
  return
}

// CHECK-LABEL: @requantize(
// CHECK-NEXT: %y = qnn.requantize %x from(%s, %z) to(%t, %u) axis 1 : ({{.*}}) -> tensor<2x3xui8>
func.func @requantize(%x: tensor<2x3xi32>, %s: tensor<3xf32>, %z: tensor<i32>, %t: tensor<f32>, %u: tensor<ui8>) {
  %y = qnn.requantize %x from(%s, %z) to(%t, %u) axis 1
    : (tensor<2x3xi32>, tensor<3xf32>, tensor<i32>, tensor<f32>, tensor<ui8>) -> tensor<2x3xui8>
  return
}

// CHECK-LABEL: @bias(
// CHECK-NEXT: %y = qnn.requantize %x from(%s, %z) to(%s, %u) bias %b axis 1 : ({{.*}}) -> tensor<2x3xi8>
func.func @bias(%x: tensor<2x3xi32>, %s: tensor<f32>, %z: tensor<i32>, %u: tensor<3xi8>, %b: tensor<3xf32>) {
  %y = qnn.requantize %x from(%s, %z) to(%s, %u) bias %b axis 1
    : (tensor<2x3xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<3xi8>, tensor<3xf32>) -> tensor<2x3xi8>
  return
}

// CHECK-LABEL: @conv2d(
// CHECK-NEXT: %y = qnn.conv2d %x zero_point %zx, %w zero_point %zw : ({{.*}}) -> tensor<1x4x6x6xi32>
func.func @conv2d(%x: tensor<1x3x8x8xui8>, %zx: tensor<ui8>, %w: tensor<4x3x3x3xi8>, %zw: tensor<4xi8>) {
  %y = qnn.conv2d %x zero_point %zx, %w zero_point %zw
    : (tensor<1x3x8x8xui8>, tensor<ui8>, tensor<4x3x3x3xi8>, tensor<4xi8>) -> tensor<1x4x6x6xi32>
  return
}

// CHECK-LABEL: @conv2d_window(
// CHECK-NEXT: %y = qnn.conv2d %x zero_point %z, %w zero_point %z strides [2, 1] dilations [1, 2] padding [0, 1, 2, 3] groups 2 : ({{.*}}) -> tensor<1x6x4x8xi64>
func.func @conv2d_window(%x: tensor<1x4x8x8xi8>, %z: tensor<1xi8>, %w: tensor<6x2x3x3xi8>) {
  %y = qnn.conv2d %x zero_point %z, %w zero_point %z strides [2, 1] dilations [1, 2] padding [0, 1, 2, 3] groups 2
    : (tensor<1x4x8x8xi8>, tensor<1xi8>, tensor<6x2x3x3xi8>, tensor<1xi8>) -> tensor<1x6x4x8xi64>
  return
}

// CHECK-LABEL: @dense(
// CHECK-NEXT: %y = qnn.dense %x zero_point %zx, %w zero_point %zw : ({{.*}}) -> tensor<2x5x3xi32>
func.func @dense(%x: tensor<2x5x8xui8>, %zx: tensor<5xui8>, %w: tensor<3x8xi8>, %zw: tensor<3xi8>) {
  %y = qnn.dense %x zero_point %zx, %w zero_point %zw
    : (tensor<2x5x8xui8>, tensor<5xui8>, tensor<3x8xi8>, tensor<3xi8>) -> tensor<2x5x3xi32>
  return
}

// CHECK-LABEL: @batch_matmul(
// CHECK-NEXT: %y = qnn.batch_matmul %x zero_point %z, %w zero_point %z : ({{.*}}) -> tensor<2x4x5x3xi32>
func.func @batch_matmul(%x: tensor<2x1x5x8xi8>, %z: tensor<i8>, %w: tensor<4x8x3xi8>) {
  %y = qnn.batch_matmul %x zero_point %z, %w zero_point %z
    : (tensor<2x1x5x8xi8>, tensor<i8>, tensor<4x8x3xi8>, tensor<i8>) -> tensor<2x4x5x3xi32>
  return
}

// CHECK-LABEL: @add(
// CHECK-NEXT: %y = qnn.add %a from(%s, %z), %b from(%t, %z) to(%s, %z) axis 1 : ({{.*}}) -> tensor<2x3xui8>
func.func @add(%a: tensor<2x3xui8>, %b: tensor<3xui8>, %s: tensor<f32>, %t: tensor<3xf32>, %z: tensor<ui8>) {
  %y = qnn.add %a from(%s, %z), %b from(%t, %z) to(%s, %z) axis 1
    : (tensor<2x3xui8>, tensor<f32>, tensor<ui8>, tensor<3xui8>, tensor<3xf32>, tensor<ui8>, tensor<f32>, tensor<ui8>) -> tensor<2x3xui8>
  return
}

// CHECK-LABEL: @avg_pool2d(
// CHECK-NEXT: %y = qnn.avg_pool2d %x from(%s, %z) to(%s, %z) axis 1 kernel [3, 3] strides [2, 2] padding [1, 1, 1, 1] ceil_mode count_padding : ({{.*}}) -> tensor<1x3x4x4xi8>
func.func @avg_pool2d(%x: tensor<1x3x6x6xi8>, %s: tensor<3xf32>, %z: tensor<i8>) {
  %y = qnn.avg_pool2d %x from(%s, %z) to(%s, %z) axis 1 kernel [3, 3] strides [2, 2] padding [1, 1, 1, 1] ceil_mode count_padding
    : (tensor<1x3x6x6xi8>, tensor<3xf32>, tensor<i8>, tensor<3xf32>, tensor<i8>) -> tensor<1x3x4x4xi8>
  return
}

// CHECK-LABEL: @upward(
// CHECK: %y = qnn.requantize %x from(%s, %z) to(%t, %u) rounding "upward" : ({{.*}}) -> tensor<2x3xi8>
func.func @upward(%x: tensor<2x3xi64>, %z: tensor<i64>, %u: tensor<i8>) {
  %s = arith.constant dense<5.000000e-01> : tensor<f32>
  %t = arith.constant dense<3.000000e+00> : tensor<f32>
  %y = qnn.requantize %x from(%s, %z) to(%t, %u) rounding "upward"
    : (tensor<2x3xi64>, tensor<f32>, tensor<i64>, tensor<f32>, tensor<i8>) -> tensor<2x3xi8>
  return
}

// CHECK-LABEL: @to_nearest(
// CHECK: %y = qnn.requantize %x from(%s, %z) to(%t, %u) bias %b axis 1 rounding "to_nearest" : ({{.*}}) -> tensor<2x3xi16>
func.func @to_nearest(%x: tensor<2x3xi32>, %z: tensor<i32>, %u: tensor<3xi16>, %b: tensor<3xi32>) {
  %s = arith.constant dense<1.0> : tensor<f32>
  %t = arith.constant dense<[1.0, 2.0, 3.0]> : tensor<3xf32>
  %y = qnn.requantize %x from(%s, %z) to(%t, %u) bias %b axis 1 rounding "to_nearest"
    : (tensor<2x3xi32>, tensor<f32>, tensor<i32>, tensor<3xf32>, tensor<3xi16>, tensor<3xi32>) -> tensor<2x3xi16>
  return
}

// CHECK-LABEL: @quantize_blocks(
// CHECK-NEXT: %y = qnn.quantize_blocks %x to(%s, %z) axis 1 block_size 4 : ({{.*}}) -> tensor<2x10xui8>
func.func @quantize_blocks(%x: tensor<2x10xf32>, %s: tensor<2x3xf32>, %z: tensor<ui8>) {
  %y = qnn.quantize_blocks %x to(%s, %z) axis 1 block_size 4
    : (tensor<2x10xf32>, tensor<2x3xf32>, tensor<ui8>) -> tensor<2x10xui8>
  return
}

// CHECK-LABEL: @dequantize_blocks(
// CHECK-NEXT: %y = qnn.dequantize_blocks %x from(%s, %z) axis -2 block_size 16 : ({{.*}}) -> tensor<32x5xf32>
func.func @dequantize_blocks(%x: tensor<32x5xi8>, %s: tensor<2x5xf32>, %z: tensor<2x5xi8>) {
  %y = qnn.dequantize_blocks %x from(%s, %z) axis -2 block_size 16
    : (tensor<32x5xi8>, tensor<2x5xf32>, tensor<2x5xi8>) -> tensor<32x5xf32>
  return
}

// CHECK-LABEL: @dynamic_quantize(
// CHECK-NEXT: %y, %s, %z = qnn.dynamic_quantize %x : ({{.*}}) -> (tensor<2x3xui8>, tensor<f32>, tensor<ui8>)
func.func @dynamic_quantize(%x: tensor<2x3xf32>) {
  %y, %s, %z = qnn.dynamic_quantize %x
    : (tensor<2x3xf32>) -> (tensor<2x3xui8>, tensor<f32>, tensor<ui8>)
  return
}

// CHECK-LABEL: @simulated_quantize(
// CHECK-NEXT: %y = qnn.simulated_quantize %x as %code with(%s, %z) axis 1 : ({{.*}}) -> tensor<2x3xf32>
func.func @simulated_quantize(%x: tensor<2x3xf32>, %code: tensor<i32>, %s: tensor<3xf32>, %z: tensor<i32>) {
  %y = qnn.simulated_quantize %x as %code with(%s, %z) axis 1
    : (tensor<2x3xf32>, tensor<i32>, tensor<3xf32>, tensor<i32>) -> tensor<2x3xf32>
  return
}

// CHECK-LABEL: @simulated_dequantize(
// CHECK-NEXT: %y = qnn.simulated_dequantize %x as %code with(%s, %z) : ({{.*}}) -> tensor<2x3xf32>
func.func @simulated_dequantize(%x: tensor<2x3xf32>, %code: tensor<1xi32>, %s: tensor<f32>, %z: tensor<i32>) {
  %y = qnn.simulated_dequantize %x as %code with(%s, %z)
    : (tensor<2x3xf32>, tensor<1xi32>, tensor<f32>, tensor<i32>) -> tensor<2x3xf32>
  return
}

// CHECK-LABEL: @conv2d_transpose(
// CHECK-NEXT: %y = qnn.conv2d_transpose %x zero_point %zx, %w zero_point %zw strides [2, 2] padding [0, 0, 1, 1] groups 2 output_padding [0, 1] : ({{.*}}) -> tensor<1x6x10x11xi32>
func.func @conv2d_transpose(%x: tensor<1x4x5x5xi8>, %zx: tensor<1xi8>, %w: tensor<4x3x3x3xi8>, %zw: tensor<6xi8>) {
  %y = qnn.conv2d_transpose %x zero_point %zx, %w zero_point %zw strides [2, 2] padding [0, 0, 1, 1] groups 2 output_padding [0, 1]
    : (tensor<1x4x5x5xi8>, tensor<1xi8>, tensor<4x3x3x3xi8>, tensor<6xi8>) -> tensor<1x6x10x11xi32>
  return
}

// CHECK-LABEL: @operand_rounding(
// CHECK: %y = qnn.add %a from(%s, %z), %b from(%t, %z) to(%s, %z) operand_rounding "upward" : ({{.*}}) -> tensor<2x3xi32>
func.func @operand_rounding(%a: tensor<2x3xi32>, %b: tensor<3xi32>, %z: tensor<i32>) {
  %s = arith.constant dense<5.000000e-01> : tensor<f32>
  %t = arith.constant dense<3.000000e+00> : tensor<f32>
  %y = qnn.add %a from(%s, %z), %b from(%t, %z) to(%s, %z) operand_rounding "upward"
    : (tensor<2x3xi32>, tensor<f32>, tensor<i32>, tensor<3xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<i32>) -> tensor<2x3xi32>
  return
}

// CHECK-LABEL: @subtract(
// CHECK-NEXT: %y = qnn.subtract %a from(%s, %z), %b from(%t, %z) to(%s, %z) axis 1 : ({{.*}}) -> tensor<2x3xi16>
func.func @subtract(%a: tensor<2x3xi16>, %b: tensor<3xi16>, %s: tensor<f32>, %t: tensor<3xf32>, %z: tensor<i16>) {
  %y = qnn.subtract %a from(%s, %z), %b from(%t, %z) to(%s, %z) axis 1
    : (tensor<2x3xi16>, tensor<f32>, tensor<i16>, tensor<3xi16>, tensor<3xf32>, tensor<i16>, tensor<f32>, tensor<i16>) -> tensor<2x3xi16>
  return
}

// CHECK-LABEL: @mul(
// CHECK-NEXT: %y = qnn.mul %a from(%s, %z), %b from(%t, %z) to(%s, %z) axis 0 : ({{.*}}) -> tensor<2x3xui8>
func.func @mul(%a: tensor<2x1xui8>, %b: tensor<3xui8>, %s: tensor<f32>, %t: tensor<f32>, %z: tensor<2xui8>) {
  %y = qnn.mul %a from(%s, %z), %b from(%t, %z) to(%s, %z) axis 0
    : (tensor<2x1xui8>, tensor<f32>, tensor<2xui8>, tensor<3xui8>, tensor<f32>, tensor<2xui8>, tensor<f32>, tensor<2xui8>) -> tensor<2x3xui8>
  return
}

// CHECK-LABEL: @mul_rounding(
// CHECK: %y = qnn.mul %a from(%s, %z), %b from(%t, %z) to(%s, %z) rounding "to_nearest" : ({{.*}}) -> tensor<3xi8>
func.func @mul_rounding(%a: tensor<3xi8>, %b: tensor<3xi8>, %z: tensor<i8>) {
  %s = arith.constant dense<5.000000e-01> : tensor<f32>
  %t = arith.constant dense<3.000000e+00> : tensor<f32>
  %y = qnn.mul %a from(%s, %z), %b from(%t, %z) to(%s, %z) rounding "to_nearest"
    : (tensor<3xi8>, tensor<f32>, tensor<i8>, tensor<3xi8>, tensor<f32>, tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<3xi8>
  return
}

// CHECK-LABEL: @concatenate(
// CHECK-NEXT: %y = qnn.concatenate(%a, %b) from([%s, %t], [%z, %u]) to(%s, %z) axis 1 : ({{.*}}) -> tensor<2x4xi8>
func.func @concatenate(%a: tensor<2x3xi8>, %b: tensor<2x1xui8>, %s: tensor<f32>, %t: tensor<1xf32>, %z: tensor<i8>, %u: tensor<ui8>) {
  %y = qnn.concatenate(%a, %b) from([%s, %t], [%z, %u]) to(%s, %z) axis 1
    : (tensor<2x3xi8>, tensor<2x1xui8>, tensor<f32>, tensor<1xf32>, tensor<i8>, tensor<ui8>, tensor<f32>, tensor<i8>) -> tensor<2x4xi8>
  return
}

// CHECK-LABEL: @concatenate_rounding(
// CHECK: %y = qnn.concatenate(%a, %b) from([%s, %t], [%z, %u]) to(%s, %z) axis 1 rounding "upward" : ({{.*}}) -> tensor<2x4xi8>
func.func @concatenate_rounding(%a: tensor<2x3xi8>, %b: tensor<2x1xi8>, %z: tensor<i8>, %u: tensor<i8>) {
  %s = arith.constant dense<5.000000e-01> : tensor<f32>
  %t = arith.constant dense<3.000000e+00> : tensor<f32>
  %y = qnn.concatenate(%a, %b) from([%s, %t], [%z, %u]) to(%s, %z) axis 1 rounding "upward"
    : (tensor<2x3xi8>, tensor<2x1xi8>, tensor<f32>, tensor<f32>, tensor<i8>, tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<2x4xi8>
  return
}

// CHECK-LABEL: @abs(
// CHECK-NEXT: %y = qnn.abs %x from(%s, %z) to(%t, %u) : ({{.*}}) -> tensor<2x3xui8>
func.func @abs(%x: tensor<2x3xi8>, %s: tensor<f32>, %z: tensor<i8>, %t: tensor<1xf32>, %u: tensor<ui8>) {
  %y = qnn.abs %x from(%s, %z) to(%t, %u)
    : (tensor<2x3xi8>, tensor<f32>, tensor<i8>, tensor<1xf32>, tensor<ui8>) -> tensor<2x3xui8>
  return
}

// CHECK-LABEL: @exp(
// CHECK-NEXT: %y = qnn.exp %x from(%s, %z) to(%t, %u) : ({{.*}}) -> tensor<2x3xui8>
func.func @exp(%x: tensor<2x3xi8>, %s: tensor<f32>, %z: tensor<i8>, %t: tensor<1xf32>, %u: tensor<ui8>) {
  %y = qnn.exp %x from(%s, %z) to(%t, %u)
    : (tensor<2x3xi8>, tensor<f32>, tensor<i8>, tensor<1xf32>, tensor<ui8>) -> tensor<2x3xui8>
  return
}

// CHECK-LABEL: @log(
// CHECK-NEXT: %y = qnn.log %x from(%s, %z) to(%t, %u) : ({{.*}}) -> tensor<2x3xui8>
func.func @log(%x: tensor<2x3xi8>, %s: tensor<f32>, %z: tensor<i8>, %t: tensor<1xf32>, %u: tensor<ui8>) {
  %y = qnn.log %x from(%s, %z) to(%t, %u)
    : (tensor<2x3xi8>, tensor<f32>, tensor<i8>, tensor<1xf32>, tensor<ui8>) -> tensor<2x3xui8>
  return
}

// CHECK-LABEL: @sqrt(
// CHECK-NEXT: %y = qnn.sqrt %x from(%s, %z) to(%t, %u) : ({{.*}}) -> tensor<2x3xui8>
func.func @sqrt(%x: tensor<2x3xi8>, %s: tensor<f32>, %z: tensor<i8>, %t: tensor<1xf32>, %u: tensor<ui8>) {
  %y = qnn.sqrt %x from(%s, %z) to(%t, %u)
    : (tensor<2x3xi8>, tensor<f32>, tensor<i8>, tensor<1xf32>, tensor<ui8>) -> tensor<2x3xui8>
  return
}

// CHECK-LABEL: @rsqrt(
// CHECK-NEXT: %y = qnn.rsqrt %x from(%s, %z) to(%t, %u) : ({{.*}}) -> tensor<2x3xui8>
func.func @rsqrt(%x: tensor<2x3xi8>, %s: tensor<f32>, %z: tensor<i8>, %t: tensor<1xf32>, %u: tensor<ui8>) {
  %y = qnn.rsqrt %x from(%s, %z) to(%t, %u)
    : (tensor<2x3xi8>, tensor<f32>, tensor<i8>, tensor<1xf32>, tensor<ui8>) -> tensor<2x3xui8>
  return
}

// CHECK-LABEL: @erf(
// CHECK-NEXT: %y = qnn.erf %x from(%s, %z) to(%t, %u) : ({{.*}}) -> tensor<2x3xui8>
func.func @erf(%x: tensor<2x3xi8>, %s: tensor<f32>, %z: tensor<i8>, %t: tensor<1xf32>, %u: tensor<ui8>) {
  %y = qnn.erf %x from(%s, %z) to(%t, %u)
    : (tensor<2x3xi8>, tensor<f32>, tensor<i8>, tensor<1xf32>, tensor<ui8>) -> tensor<2x3xui8>
  return
}

// CHECK-LABEL: @tanh(
// CHECK-NEXT: %y = qnn.tanh %x from(%s, %z) to(%t, %u) : ({{.*}}) -> tensor<2x3xui8>
func.func @tanh(%x: tensor<2x3xi8>, %s: tensor<f32>, %z: tensor<i8>, %t: tensor<1xf32>, %u: tensor<ui8>) {
  %y = qnn.tanh %x from(%s, %z) to(%t, %u)
    : (tensor<2x3xi8>, tensor<f32>, tensor<i8>, tensor<1xf32>, tensor<ui8>) -> tensor<2x3xui8>
  return
}

// CHECK-LABEL: @sigmoid(
// CHECK-NEXT: %y = qnn.sigmoid %x from(%s, %z) to(%t, %u) : ({{.*}}) -> tensor<2x3xui8>
func.func @sigmoid(%x: tensor<2x3xi8>, %s: tensor<f32>, %z: tensor<i8>, %t: tensor<1xf32>, %u: tensor<ui8>) {
  %y = qnn.sigmoid %x from(%s, %z) to(%t, %u)
    : (tensor<2x3xi8>, tensor<f32>, tensor<i8>, tensor<1xf32>, tensor<ui8>) -> tensor<2x3xui8>
  return
}

// CHECK-LABEL: @gelu(
// CHECK-NEXT: %y = qnn.gelu %x from(%s, %z) to(%t, %u) : ({{.*}}) -> tensor<2x3xui8>
func.func @gelu(%x: tensor<2x3xi8>, %s: tensor<f32>, %z: tensor<i8>, %t: tensor<1xf32>, %u: tensor<ui8>) {
  %y = qnn.gelu %x from(%s, %z) to(%t, %u)
    : (tensor<2x3xi8>, tensor<f32>, tensor<i8>, tensor<1xf32>, tensor<ui8>) -> tensor<2x3xui8>
  return
}

// CHECK-LABEL: @hard_swish(
// CHECK-NEXT: %y = qnn.hard_swish %x from(%s, %z) to(%t, %u) : ({{.*}}) -> tensor<2x3xui8>
func.func @hard_swish(%x: tensor<2x3xi8>, %s: tensor<f32>, %z: tensor<i8>, %t: tensor<1xf32>, %u: tensor<ui8>) {
  %y = qnn.hard_swish %x from(%s, %z) to(%t, %u)
    : (tensor<2x3xi8>, tensor<f32>, tensor<i8>, tensor<1xf32>, tensor<ui8>) -> tensor<2x3xui8>
  return
}

// CHECK-LABEL: @leaky_relu(
// CHECK-NEXT: %y = qnn.leaky_relu %x from(%s, %z) to(%t, %u) alpha 1.250000e-01 : ({{.*}}) -> tensor<2x3xui8>
func.func @leaky_relu(%x: tensor<2x3xi8>, %s: tensor<f32>, %z: tensor<i8>, %t: tensor<1xf32>, %u: tensor<ui8>) {
  %y = qnn.leaky_relu %x from(%s, %z) to(%t, %u) alpha 1.250000e-01
    : (tensor<2x3xi8>, tensor<f32>, tensor<i8>, tensor<1xf32>, tensor<ui8>) -> tensor<2x3xui8>
  return
}

// CHECK-LABEL: @softmax(
// CHECK: %y = qnn.softmax %x from(%s, %z) to(%t, %u) over -1 : ({{.*}}) -> tensor<2x3xui8>
func.func @softmax(%x: tensor<2x3xi8>, %z: tensor<i8>, %u: tensor<ui8>) {
  %s = arith.constant dense<5.000000e-01> : tensor<f32>
  %t = arith.constant dense<3.000000e+00> : tensor<f32>
  %y = qnn.softmax %x from(%s, %z) to(%t, %u) over -1
    : (tensor<2x3xi8>, tensor<f32>, tensor<i8>, tensor<f32>, tensor<ui8>) -> tensor<2x3xui8>
  return
}
