// RUN: qopt %s --target x86-avx2 --stop-after loops | filecheck %s --check-prefix AVX2
// RUN: qopt %s --target arm-i8mm --stop-after loops | filecheck %s --check-prefix I8MM

// Four rows share each unpacked word, in a loop that carries their 16-bit sums.
// AVX2:          scf.for {{.*}} iter_args{{.*}}vector<16xi16>
// AVX2-COUNT-16: kernel.dot "vpmaddubsw"
// AVX2:          scf.yield
// AVX2-COUNT-8:  kernel.dot "vpmaddwd"

// A matrix instruction takes the rows in pairs, and leaves the fifth to a dot product.
// I8MM-COUNT-64: kernel.dot "smmla"
// I8MM-NOT:      kernel.dot "smmla"
// I8MM-COUNT-32: kernel.dot "sdot"
func.func @main(%q: tensor<5x64xi8>, %sq: tensor<5x2xf32>) -> tensor<5x32xf32> {
  %w = arith.constant dense<33> : tensor<32x2x16xui8>
  %s = arith.constant dense<0.5> : tensor<f32>
  %z = arith.constant dense<8> : tensor<ui8>
  %y = qnn.packed_dense %q scale %sq, %w from(%s, %z) bits 4
    : (tensor<5x64xi8>, tensor<5x2xf32>, tensor<32x2x16xui8>, tensor<f32>, tensor<ui8>) -> tensor<5x32xf32>
  return %y : tensor<5x32xf32>
}
