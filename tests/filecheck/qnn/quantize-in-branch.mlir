// RUN: qopt %s -p simplify-graph | filecheck %s

// Only one branch reads the first quantize. Both read the second, which stays.
// CHECK-NOT:  qnn.dynamic_quantize %x
// CHECK:      qnn.dynamic_quantize %y
// CHECK-NEXT: nn.if
// CHECK-NEXT:   qnn.dynamic_quantize %x
!quantized = tensor<4xui8>
func.func @main(%x: tensor<4xf32>, %y: tensor<4xf32>, %flag: tensor<i1>) -> !quantized {
  %a, %a_scale, %a_zero = qnn.dynamic_quantize %x : (tensor<4xf32>) -> (!quantized, tensor<f32>, tensor<ui8>)
  %b, %b_scale, %b_zero = qnn.dynamic_quantize %y : (tensor<4xf32>) -> (!quantized, tensor<f32>, tensor<ui8>)
  %result = nn.if %flag : (tensor<i1>) -> !quantized {
    %sum = nn.add %a, %b : (!quantized, !quantized) -> !quantized
    nn.yield %sum : !quantized
  } else {
    nn.yield %b : !quantized
  }
  return %result : !quantized
}
