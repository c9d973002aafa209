// RUN: qopt %s --target cuda-sm80 --stop-after linalg --elide-constants 8 | filecheck %s
// RUN: qopt %s -p 'convert-qnn-to-linalg,select-gpu-implementations{target=cuda-sm80 exclude=tensor-cores}' | filecheck %s --check-prefix=DOT4
// RUN: not qopt %s -p 'convert-qnn-to-linalg,select-gpu-implementations{target=generic}' 2>&1 | filecheck %s --check-prefix=CPU

func.func @main(%image: tensor<1x3x18x18xui8>, %x: tensor<1x4096xi8>) -> (tensor<1x32x16x16xi32>, tensor<1x64xi32>) {
  %zu = arith.constant dense<0> : tensor<ui8>
  %z = arith.constant dense<0> : tensor<i8>
  %filters = arith.constant dense<2> : tensor<32x3x3x3xi8>
  %weights = arith.constant dense<3> : tensor<64x4096xi8>
  %0 = qnn.conv2d %image zero_point %zu, %filters zero_point %z
    : (tensor<1x3x18x18xui8>, tensor<ui8>, tensor<32x3x3x3xi8>, tensor<i8>) -> tensor<1x32x16x16xi32>
  %1 = qnn.dense %x zero_point %z, %weights zero_point %z
    : (tensor<1x4096xi8>, tensor<i8>, tensor<64x4096xi8>, tensor<i8>) -> tensor<1x64xi32>
  return %0, %1 : tensor<1x32x16x16xi32>, tensor<1x64xi32>
}

// Three channels become one word, in both operands.
// CHECK-LABEL: func.func private @dot_1(
// CHECK-SAME:    tensor<1x18x18x4xi8>, %{{.*}}: tensor<32x3x3x4xi8>)
// CHECK:       implementation = "tensor-cores", instruction = "mma.m16n8k32.u8.s8", tile = array<i64: {{[0-9]+, [0-9]+}}>, packed

// One row of a long product is split along its depth, and a second kernel adds the parts up.
// CHECK-LABEL: func.func private @dot_2(
// CHECK-SAME:    tensor<1x4096xi8>, %{{.*}}: tensor<16x64x256xi8>) -> tensor<16x1x64xi32>
// CHECK:       (d1, ((d0 * 256) + d3))
// CHECK-LABEL: func.func private @reduce_3(
// CHECK-SAME:    tensor<16x1x64xi32>) -> tensor<1x64xi32>

// DOT4: implementation = "dot4", instruction = "dp4a.u8.s8"
// DOT4: implementation = "dot4", instruction = "dp4a.s8.s8"

// CPU: error: select-gpu-implementations needs a GPU target, not generic
