// RUN: qopt %s --stop-after qnn | filecheck %s

!stored = tensor<2x4xi8>
!real = tensor<2x4xf32>
!weights = tensor<4x4xf32>

// The weights are dequantized outside the loop, and the product inside it still takes integers.
// CHECK-NOT: qnn.dequantize
// CHECK:     nn.loop
// CHECK-NEXT: (%value: tensor<2x4xi8>):
// CHECK-NOT:   qnn.dequantize
// CHECK:       qnn.dense %value
// CHECK-NOT:   qnn.dequantize
// CHECK:       qnn.requantize
// CHECK-NEXT:  nn.yield
func.func @main(%x: !stored, %w: tensor<4x4xi8>) -> !stored {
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
