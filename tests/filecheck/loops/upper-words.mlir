// RUN: qopt %s --target x86-avx512vnni --stop-after loops | filecheck %s
// RUN: qopt %s --target x86-avx512vnni -t asm | filecheck %s --check-prefix ASM
// RUN: qopt %s --target arm-dotprod --stop-after loops | filecheck %s --check-prefix ARM

// The multipliers are the same for every row, so the 40 columns are 32 and 8. Each vector's even
// and odd lanes are multiplied apart.
// CHECK-COUNT-2: arith.muli {{.*}} : vector<16xi64>
// CHECK: vector.shuffle {{.*}} [1, 33, 3, 35,
// CHECK-COUNT-2: arith.muli {{.*}} : vector<4xi64>
// CHECK: vector.shuffle {{.*}} [1, 9, 3, 11, 5, 13, 7, 15]

// ASM-LABEL: dot_{{[0-9]+}}:
// ASM-NOT: {{vpinsrd|vpmovqd|vpmullq}}
// ASM: vpmuldq
// ASM-NOT: {{vpinsrd|vpmovqd|vpmullq}}

// ARM: kernel.cast "sext" {{.*}} to vector<{{[0-9]+}}xi64>
func.func @main(%x: tensor<64x16xui8>) -> tensor<64x40xi8> {
  %w = arith.constant dense<3> : tensor<40x16xi8>
  %zx = arith.constant dense<0> : tensor<ui8>
  %zero = arith.constant dense<0> : tensor<i8>
  %m = arith.constant dense<1518500250> : tensor<40xi32>
  %s = arith.constant dense<38> : tensor<40xi32>
  %sums = qnn.dense %x zero_point %zx, %w zero_point %zero
    : (tensor<64x16xui8>, tensor<ui8>, tensor<40x16xi8>, tensor<i8>) -> tensor<64x40xi32>
  %y = qnn.rescale %sums by(%m, %s) to %zero rounding "twice"
    : (tensor<64x40xi32>, tensor<40xi32>, tensor<40xi32>, tensor<i8>) -> tensor<64x40xi8>
  return %y : tensor<64x40xi8>
}
