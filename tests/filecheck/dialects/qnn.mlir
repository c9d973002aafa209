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
