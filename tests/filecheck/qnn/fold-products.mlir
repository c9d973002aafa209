// RUN: qopt %s -p fold-constants | filecheck %s

// A constant that is quantized dynamically, as DeBERTa's relative positions are, folds with its
// product.
// CHECK-NOT:  qnn.
// CHECK:      %y = arith.constant dense<306> : tensor<1x1xi32>
// CHECK-NEXT: return %y
func.func @main() -> tensor<1x1xi32> {
  %x = arith.constant dense<[[-1.0, 4.0]]> : tensor<1x2xf32>
  %w = arith.constant dense<[[2, 2]]> : tensor<1x2xi8>
  %none = arith.constant dense<0> : tensor<i8>
  %q, %s, %z = qnn.dynamic_quantize %x : (tensor<1x2xf32>) -> (tensor<1x2xui8>, tensor<f32>, tensor<ui8>)
  %y = "qnn.dense"(%q, %z, %w, %none) : (tensor<1x2xui8>, tensor<ui8>, tensor<1x2xi8>, tensor<i8>) -> tensor<1x1xi32>
  return %y : tensor<1x1xi32>
}
