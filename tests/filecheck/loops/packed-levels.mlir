// RUN: qopt %s --target arm-neon --stop-after linalg | filecheck %s --check-prefix LINALG
// RUN: qopt %s --target arm-neon --stop-after loops | filecheck %s

// LINALG:     implementation = "packed"
// LINALG:     tensor.extract {{.*}} : tensor<16xf32>
// LINALG:     math.fma

// For each of a level's four bytes, four shuffles take four weights of 16 columns.
// CHECK-COUNT-16: kernel.shuffle_bytes "tbl"
// CHECK-NOT:      kernel.shuffle_bytes
// CHECK-COUNT-4:  vector.fma
func.func @main(%x: tensor<1x16xf32>) -> tensor<1x16xf32> {
  %w = arith.constant dense<33> : tensor<16x2x4xui8>
  %s = arith.constant dense<0.5> : tensor<f32>
  %levels = arith.constant dense<[0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 6.0, -0.0, -0.5, -1.0, -1.5, -2.0, -3.0, -4.0, -6.0]> : tensor<16xf32>
  %y = qnn.packed_dense %x, %w from(%s, %levels) bits 4
    : (tensor<1x16xf32>, tensor<16x2x4xui8>, tensor<f32>, tensor<16xf32>) -> tensor<1x16xf32>
  return %y : tensor<1x16xf32>
}
