// RUN: qopt %s --split-input-file -p fake-quantization-to-integer | filecheck %s

func.func @dense_bias_relu(%x: tensor<1x2xui8>, %w: tensor<2x2xi8>) -> tensor<1x2xui8> {
  %sx = arith.constant dense<0.5> : tensor<f32>
  %zx = arith.constant dense<128> : tensor<ui8>
  %sw = arith.constant dense<[0.5, 0.25]> : tensor<2xf32>
  %zw = arith.constant dense<0> : tensor<i8>
  %b = arith.constant dense<[7, -9]> : tensor<2xi32>
  %sb = arith.constant dense<[0.25, 0.125]> : tensor<2xf32>
  %zb = arith.constant dense<0> : tensor<i32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %0 = qnn.dequantize %x from(%sx, %zx) : (tensor<1x2xui8>, tensor<f32>, tensor<ui8>) -> tensor<1x2xf32>
  %1 = qnn.dequantize %w from(%sw, %zw) axis 0 : (tensor<2x2xi8>, tensor<2xf32>, tensor<i8>) -> tensor<2x2xf32>
  %2 = qnn.dequantize %b from(%sb, %zb) axis 0 : (tensor<2xi32>, tensor<2xf32>, tensor<i32>) -> tensor<2xf32>
  %3 = nn.dense %0, %1 {node = "fc"} : (tensor<1x2xf32>, tensor<2x2xf32>) -> tensor<1x2xf32>
  %4 = nn.bias_add %3, %2 axis 1 : (tensor<1x2xf32>, tensor<2xf32>) -> tensor<1x2xf32>
  %5 = nn.maximum %4, %zero : (tensor<1x2xf32>, tensor<f32>) -> tensor<1x2xf32>
  %6 = qnn.quantize %5 to(%sx, %zx) : (tensor<1x2xf32>, tensor<f32>, tensor<ui8>) -> tensor<1x2xui8>
  return %6 : tensor<1x2xui8>
}

// CHECK-LABEL: @dense_bias_relu
// CHECK-NOT:   dequantize
// CHECK:       %[[SUMS:.*]] = qnn.dense %x zero_point %zx, %w zero_point %zw {node = "fc"}
// CHECK:       %[[SCALE:.*]] = arith.constant dense<[2.500000e-01, 1.250000e-01]>
// CHECK:       %[[BIAS:.*]] = arith.constant dense<[7, -9]> : tensor<2xi32>
// CHECK:       %[[Y:.*]] = qnn.requantize %[[SUMS]] from(%[[SCALE]], %{{.*}}) to(%sx, %zx) bias %[[BIAS]] axis 1
// CHECK:       %[[FLOOR:.*]] = arith.constant dense<128> : tensor<ui8>
// CHECK:       nn.maximum %[[Y]], %[[FLOOR]]

// -----

// The pool needs no scales, and the ReLU is already in the output's range.
func.func @pool_add(%x: tensor<1x1x2x2xui8>) -> tensor<1x1x2x2xui8> {
  %s = arith.constant dense<0.5> : tensor<f32>
  %z = arith.constant dense<0> : tensor<ui8>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %0 = qnn.dequantize %x from(%s, %z) : (tensor<1x1x2x2xui8>, tensor<f32>, tensor<ui8>) -> tensor<1x1x2x2xf32>
  %1 = nn.max_pool2d %0 kernel [2, 2] : (tensor<1x1x2x2xf32>) -> tensor<1x1x1x1xf32>
  %2 = nn.add %0, %1 : (tensor<1x1x2x2xf32>, tensor<1x1x1x1xf32>) -> tensor<1x1x2x2xf32>
  %3 = nn.maximum %2, %zero : (tensor<1x1x2x2xf32>, tensor<f32>) -> tensor<1x1x2x2xf32>
  %4 = qnn.quantize %3 to(%s, %z) : (tensor<1x1x2x2xf32>, tensor<f32>, tensor<ui8>) -> tensor<1x1x2x2xui8>
  return %4 : tensor<1x1x2x2xui8>
}

// CHECK-LABEL: @pool_add
// CHECK:       %[[POOL:.*]] = nn.max_pool2d %x kernel [2, 2] : (tensor<1x1x2x2xui8>)
// CHECK-NEXT:  %[[SUM:.*]] = qnn.add %x from(%s, %z), %[[POOL]] from(%s, %z) to(%s, %z)
// CHECK-NEXT:  return %[[SUM]]

// -----

func.func @scales_inside_the_sum(%x: tensor<2x2xi8>, %s: tensor<2xf32>, %z: tensor<i8>) -> tensor<2x2xf32> {
  %0 = qnn.dequantize %x from(%s, %z) axis 1 : (tensor<2x2xi8>, tensor<2xf32>, tensor<i8>) -> tensor<2x2xf32>
  %1 = nn.dense %0, %0 : (tensor<2x2xf32>, tensor<2x2xf32>) -> tensor<2x2xf32>
  return %1 : tensor<2x2xf32>
}

// CHECK-LABEL: @scales_inside_the_sum
// CHECK:       nn.dense {{.*}}stays_float = "the parameters of its input operand lie along axis 1, inside the sum"

// -----

!stored = tensor<2x4xi8>
!real = tensor<2x4xf32>
!weights = tensor<4x4xf32>

// The weights are dequantized outside the loop, and the product inside it still takes integers.
// CHECK-LABEL: @within_a_loop(
// CHECK-NOT: qnn.dequantize
// CHECK:     nn.loop
// CHECK-NEXT: (%value: tensor<2x4xi8>):
// CHECK-NOT:   qnn.dequantize
// CHECK:       qnn.dense %value
// CHECK-NOT:   qnn.dequantize
// CHECK:       qnn.requantize
// CHECK-NEXT:  nn.yield
func.func @within_a_loop(%x: !stored, %w: tensor<4x4xi8>) -> !stored {
  %scale = arith.constant dense<0.05> : tensor<f32>
  %zero = arith.constant dense<0> : tensor<i8>
  %weights = "qnn.dequantize"(%w, %scale, %zero)
    : (tensor<4x4xi8>, tensor<f32>, tensor<i8>) -> !weights
  %last = nn.loop "i_or_0" below "3" (%x) : (!stored) -> !stored {
  ^body(%value: !stored):
    %real = "qnn.dequantize"(%value, %scale, %zero) : (!stored, tensor<f32>, tensor<i8>) -> !real
    %product = nn.dense %real, %weights : (!real, !weights) -> !real
    %next = "qnn.quantize"(%product, %scale, %zero) : (!real, tensor<f32>, tensor<i8>) -> !stored
    nn.yield %next : !stored
  }
  return %last : !stored
}
