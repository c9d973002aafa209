// RUN: qopt %s --target x86-avx512vnni --stop-after loops | filecheck %s

// The next tile's rows of a large input are fetched while this one's are summed.
// CHECK-LABEL: func.func private @dot_
// CHECK:       kernel.prefetch {{.*}} : memref<4194304xi8>
// CHECK:       kernel.dot
// A small input is in the cache already.
// CHECK-LABEL: func.func private @dot_
// CHECK-NOT:   kernel.prefetch
func.func @main(%large: tensor<16384x256xui8>, %small: tensor<512x256xui8>) -> (tensor<16384x64xi32>, tensor<512x64xi32>) {
  %z = arith.constant dense<0> : tensor<ui8>
  %zw = arith.constant dense<0> : tensor<i8>
  %w = arith.constant dense<3> : tensor<64x256xi8>
  %0 = qnn.dense %large zero_point %z, %w zero_point %zw
    : (tensor<16384x256xui8>, tensor<ui8>, tensor<64x256xi8>, tensor<i8>) -> tensor<16384x64xi32>
  %1 = qnn.dense %small zero_point %z, %w zero_point %zw
    : (tensor<512x256xui8>, tensor<ui8>, tensor<64x256xi8>, tensor<i8>) -> tensor<512x64xi32>
  return %0, %1 : tensor<16384x64xi32>, tensor<512x64xi32>
}
