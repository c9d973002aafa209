// RUN: qopt %s --target x86-avx2 --stop-after loops | filecheck %s

func.func @main(%x: tensor<1x32x6x6xui8>, %long: tensor<1x40x1x50xui8>) -> (tensor<1x32x4x4xi32>, tensor<1x40x1x20xi32>) {
  %zx = arith.constant dense<3> : tensor<ui8>
  %w = arith.constant dense<2> : tensor<32x1x3x3xi8>
  %v = arith.constant dense<2> : tensor<40x1x1x31xi8>
  %zw = arith.constant dense<0> : tensor<i8>
  %y = qnn.conv2d %x zero_point %zx, %w zero_point %zw groups 32
    : (tensor<1x32x6x6xui8>, tensor<ui8>, tensor<32x1x3x3xi8>, tensor<i8>) -> tensor<1x32x4x4xi32>
  %z = qnn.conv2d %long zero_point %zx, %v zero_point %zw groups 40
    : (tensor<1x40x1x50xui8>, tensor<ui8>, tensor<40x1x1x31xi8>, tensor<i8>) -> tensor<1x40x1x20xi32>
  return %y, %z : tensor<1x32x4x4xi32>, tensor<1x40x1x20xi32>
}

// Each lane is a channel. The weights of two taps at a time are interleaved once, on the stack,
// and no byte leaves its half of the register.
// CHECK-LABEL:    func.func private @depthwise_{{[0-9]+}}(
// CHECK:          %[[TAPS:.*]] = memref.alloca() {{.*}} : memref<320xi16>
// CHECK:          vector.shuffle {{.*}} [0, 32, 1, 33, {{.*}}, 7, 39, 16, 48, {{.*}}, 23, 55]
// CHECK-COUNT-20: vector.store %{{.*}}, %[[TAPS]]
// Nine taps take five instructions, for each of four vectors of channels.
// CHECK:          scf.for
// CHECK-COUNT-20: kernel.dot "vpmaddwd" {{.*}} : (vector<8xi32>, vector<16xi16>, vector<16xi16>)
// CHECK-NOT:      kernel.dot

// A long window is a loop, after which the odd tap follows. The last 8 channels are loaded alone.
// CHECK-LABEL:    func.func private @depthwise_{{[0-9]+}}(
// CHECK:          scf.for {{.*}} -> (vector<8xi32>, vector<8xi32>, vector<8xi32>, vector<8xi32>)
// CHECK-COUNT-4:  kernel.dot "vpmaddwd"
// CHECK-NEXT:     scf.yield
// CHECK-COUNT-4:  kernel.dot "vpmaddwd"
// CHECK:          vector.load {{.*}} vector<8xi8>
// CHECK:          kernel.launch @depthwise_
