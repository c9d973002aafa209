// RUN: qopt %s -p fold-constants | filecheck %s

// Float weights are quantized now, but stay integers behind their dequantize.
func.func @main() -> tensor<2x1xf32> {
  %w = arith.constant dense<[[1.0, -2.6]]> : tensor<1x2xf32>
  %s = arith.constant dense<0.5> : tensor<f32>
  %z = arith.constant dense<0> : tensor<i8>
  %q = qnn.quantize %w to(%s, %z) : (tensor<1x2xf32>, tensor<f32>, tensor<i8>) -> tensor<1x2xi8>
  %t = nn.transpose %q by [1, 0] : (tensor<1x2xi8>) -> tensor<2x1xi8>
  %y = qnn.dequantize %t from(%s, %z) : (tensor<2x1xi8>, tensor<f32>, tensor<i8>) -> tensor<2x1xf32>
  %same = nn.reshape %y to [2, 1] : (tensor<2x1xf32>) -> tensor<2x1xf32>
  return %same : tensor<2x1xf32>
}

// CHECK-NOT:  tensor<1x2x
// CHECK:      %t = arith.constant dense<{{.}}[2], [-5]]> : tensor<2x1xi8>
// CHECK-NEXT: %y = qnn.dequantize %t
// CHECK-NEXT: return %y
