// RUN: qopt %s --target x86-avx2 --stop-after loops | filecheck %s --check-prefixes CHECK,AVX2
// RUN: qopt %s --target arm-dotprod --stop-after loops | filecheck %s --check-prefixes CHECK,ARM

// The weights are masked in registers. On AVX2 a whole block is summed in 16 bits.
// CHECK:        kernel.prefetch
// CHECK:        arith.andi {{.*}}vector<16xi32>
// AVX2-COUNT-16: kernel.dot "vpmaddubsw"
// AVX2-COUNT-2: kernel.dot "vpmaddwd"
// ARM-COUNT-32: kernel.dot "sdot"
// CHECK-NOT:    kernel.dot
// CHECK:        vector.fma
func.func @main(%q: tensor<1x64xi8>, %sq: tensor<1x2xf32>) -> tensor<1x32xf32> {
  %w = arith.constant dense<33> : tensor<32x2x16xui8>
  %s = arith.constant dense<0.5> : tensor<f32>
  %z = arith.constant dense<8> : tensor<ui8>
  %y = qnn.packed_dense %q scale %sq, %w from(%s, %z) bits 4
    : (tensor<1x64xi8>, tensor<1x2xf32>, tensor<32x2x16xui8>, tensor<f32>, tensor<ui8>) -> tensor<1x32xf32>
  return %y : tensor<1x32xf32>
}
