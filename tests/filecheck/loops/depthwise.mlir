// RUN: qopt %s --target x86-avx2 --stop-after loops | filecheck %s

func.func @main(%x: tensor<1x16x6x6xui8>) -> tensor<1x16x4x4xi32> {
  %zx = arith.constant dense<3> : tensor<ui8>
  %w = arith.constant dense<2> : tensor<16x1x3x3xi8>
  %zw = arith.constant dense<0> : tensor<i8>
  %y = qnn.conv2d %x zero_point %zx, %w zero_point %zw groups 16
    : (tensor<1x16x6x6xui8>, tensor<ui8>, tensor<16x1x3x3xi8>, tensor<i8>) -> tensor<1x16x4x4xi32>
  return %y : tensor<1x16x4x4xi32>
}

// Each lane is a channel. The weights of two taps at a time are interleaved once, on the stack.
// CHECK-LABEL:    func.func private @depthwise_{{[0-9]+}}(
// CHECK:          %[[TAPS:.*]] = memref.alloca() {{.*}} : memref<160xi16>
// CHECK:          vector.shuffle {{.*}} [0, 8, 1, 9, 2, 10, 3, 11, 4, 12, 5, 13, 6, 14, 7, 15]
// CHECK-COUNT-5:  vector.store %{{.*}}, %[[TAPS]]
// Nine taps take five instructions, for each of two vectors of channels.
// CHECK:          scf.for
// CHECK-COUNT-10: kernel.dot "vpmaddwd" {{.*}} : (vector<8xi32>, vector<16xi16>, vector<16xi16>)
// CHECK-NOT:      kernel.dot
// CHECK:          kernel.launch @depthwise_
