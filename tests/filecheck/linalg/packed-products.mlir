// RUN: qopt %s --split-input-file --target generic -p convert-qnn-to-linalg,select-implementations,pack-operands | filecheck %s

// The instruction takes 4 columns and a depth of 2, so zeros fill up both. So few weights are
// widened now.
func.func @main(%x: tensor<1x3xui8>) -> tensor<1x2xi32> {
  %zx = arith.constant dense<0> : tensor<ui8>
  %w = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi8>
  %zw = arith.constant dense<0> : tensor<i8>
  %y = qnn.dense %x zero_point %zx, %w zero_point %zw
    : (tensor<1x3xui8>, tensor<ui8>, tensor<2x3xi8>, tensor<i8>) -> tensor<1x2xi32>
  return %y : tensor<1x2xi32>
}

// CHECK:      arith.extui {{.*}} : i8 to i16
// CHECK:      tensor.pad {{.*}} low[0, 0] high[0, 1]
// CHECK:      dense<{{...}}[1, 2], [4, 5], [0, 0], [0, 0]], {{.}}[3, 0], [6, 0], [0, 0], [0, 0]]]]> : tensor<1x2x4x2xi16>
// CHECK:      linalg.generic {{.*}} -> (d0, ((d2 * 2) + d3))>, {{.*}} -> ((d1 floordiv 4), d2, (d1 mod 4), d3)>{{.*}} packed

// -----

// Run-time weights get the same layout from a copy.
func.func @main(%x: tensor<1x4xi8>, %w: tensor<4x4xi8>) -> tensor<1x4xi32> {
  %z = arith.constant dense<0> : tensor<i8>
  %y = qnn.dense %x zero_point %z, %w zero_point %z
    : (tensor<1x4xi8>, tensor<i8>, tensor<4x4xi8>, tensor<i8>) -> tensor<1x4xi32>
  return %y : tensor<1x4xi32>
}

// CHECK-LABEL: -----
// CHECK:       linalg.generic {{.*}} -> (((d0 * 4) + d2), ((d1 * 2) + d3))>{{.*}} ins(%w : tensor<4x4xi8>) outs({{.*}} : tensor<1x2x4x2xi8>)
