// RUN: qopt %s -p simplify-graph | filecheck %s

// Beside packed weights, a head shares its embedding. Other weights of 32 bits gain nothing.
// CHECK: qnn.packed_gather %ids {{.*}} bits 32 : {{.*}}tensor<4096x1x64xui8>
// CHECK: qnn.packed_dense {{.*}} bits 4
// CHECK: qnn.packed_dense {{.*}} bits 32 : {{.*}}tensor<4096x1x64xui8>
// CHECK: nn.dense
func.func @main(%ids: tensor<5xi64>) -> tensor<5x16xf32> {
  %table = arith.constant dense<0.1> : tensor<4096x16xf32>
  %other = arith.constant dense<0.1> : tensor<16x4096xf32>
  %w = arith.constant dense<33> : tensor<16x1x8xui8>
  %s = arith.constant dense<0.5> : tensor<f32>
  %z = arith.constant dense<8> : tensor<ui8>
  %x = nn.gather %table[%ids] axis 0 : (tensor<4096x16xf32>, tensor<5xi64>) -> tensor<5x16xf32>
  %hidden = qnn.packed_dense %x, %w from(%s, %z) bits 4
    : (tensor<5x16xf32>, tensor<16x1x8xui8>, tensor<f32>, tensor<ui8>) -> tensor<5x16xf32>
  %logits = nn.dense %hidden, %table : (tensor<5x16xf32>, tensor<4096x16xf32>) -> tensor<5x4096xf32>
  %y = nn.dense %logits, %other : (tensor<5x4096xf32>, tensor<16x4096xf32>) -> tensor<5x16xf32>
  return %y : tensor<5x16xf32>
}
