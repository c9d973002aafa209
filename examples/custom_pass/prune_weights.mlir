// RUN: qopt %s --load %S/prune_weights.py -p 'prune-weights{below=3}' | filecheck %s

func.func @main(%x: tensor<1x4xui8>) -> (tensor<1x1xi32>, tensor<1x1xi32>) {
  %zx = arith.constant dense<128> : tensor<ui8>
  %zero = arith.constant dense<0> : tensor<i8>
  %one = arith.constant dense<1> : tensor<i8>
  %w = arith.constant dense<[[2, -2, 3, -128]]> : tensor<1x4xi8>

  // CHECK:      %[[PRUNED:.*]] = arith.constant dense<{{\[\[}}0, 0, 3, -128]]>
  // CHECK-NEXT: qnn.dense %x zero_point %zx, %[[PRUNED]] zero_point %zero
  %symmetric = qnn.dense %x zero_point %zx, %w zero_point %zero
    : (tensor<1x4xui8>, tensor<ui8>, tensor<1x4xi8>, tensor<i8>) -> tensor<1x1xi32>

  // With another zero point, a small stored value is not a small weight.
  // CHECK-NEXT: qnn.dense %x zero_point %zx, %w zero_point %one
  %asymmetric = qnn.dense %x zero_point %zx, %w zero_point %one
    : (tensor<1x4xui8>, tensor<ui8>, tensor<1x4xi8>, tensor<i8>) -> tensor<1x1xi32>
  return %symmetric, %asymmetric : tensor<1x1xi32>, tensor<1x1xi32>
}
