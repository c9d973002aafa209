// RUN: qopt %s -p simplify-graph | filecheck %s
// RUN: qopt %s -p simplify-graph,quantize-activations | filecheck %s --check-prefix BYTES
// RUN: qopt %s --target x86-avx2 --stop-after linalg | filecheck %s --check-prefix LINALG

// Weights from -3 to 7 take 4 bits, and zeros fill the input's last block.
// CHECK:      nn.pad %x {{.*}} -> tensor<5x32xf32>
// CHECK:      arith.constant {{.*}} : tensor<2x2x8xui8>
// CHECK:      qnn.packed_dense {{.*}} bits 4
// CHECK-NOT:  dequantize_blocks

// BYTES:      nn.reduce_max {{.*}} -> tensor<5x2x1xf32>
// BYTES:      qnn.quantize
// BYTES:      qnn.packed_dense %{{.*}} scale {{.*}} (tensor<5x32xi8>, tensor<5x2xf32>,

// LINALG:     func.func private @dot_{{.*}} tensor<1x2x2x16xi32>
// LINALG:     implementation = "packed", instruction = "fma"
// LINALG:     arith.shrui
// LINALG:     math.fma
func.func @main(%x: tensor<5x20xf32>) -> tensor<5x2xf32> {
  %w = arith.constant dense<7> : tensor<2x20xi8>
  %s = arith.constant dense<[[0.1, 0.2], [0.3, 0.4]]> : tensor<2x2xf32>
  %z = arith.constant dense<-3> : tensor<i8>
  %real = qnn.dequantize_blocks %w from(%s, %z) axis 1 block_size 16
    : (tensor<2x20xi8>, tensor<2x2xf32>, tensor<i8>) -> tensor<2x20xf32>
  %y = nn.dense %x, %real : (tensor<5x20xf32>, tensor<2x20xf32>) -> tensor<5x2xf32>
  return %y : tensor<5x2xf32>
}
