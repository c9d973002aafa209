// RUN: qopt %s --target x86-avx2 -t asm -o %t.s
// RUN: filecheck %s --input-file %t.s --check-prefix=ASM
// RUN: filecheck %s --input-file %t.s --check-prefix=NO-LIBM
// RUN: qopt %s --target generic -t asm | filecheck %s --check-prefix=NO-LIBM

// A float product takes the contraction that integers take, with FMA for its instruction.
// ASM-LABEL: dot_{{[0-9]+}}:
// ASM:       vfmadd{{[0-9]+}}ps {{.*}}%ymm
// The functions are vector code too.
// ASM:       vdivps {{.*}}%ymm
// ASM:       vsqrtps {{.*}}%ymm

// NO-LIBM:     .text
// NO-LIBM-NOT: {{\b(exp|exp2|log|erf|tanh|pow|fma|sqrt|rint|nearbyint|roundeven|floor|fmax|fmin)f?\b}}

func.func @main(%x: tensor<4x32xf32>, %w: tensor<32x32xf32>) -> tensor<4x32xf32> {
  %0 = nn.dense %x, %w : (tensor<4x32xf32>, tensor<32x32xf32>) -> tensor<4x32xf32>
  %1 = nn.gelu %0 : (tensor<4x32xf32>) -> tensor<4x32xf32>
  %2 = nn.softmax %1 over 1 : (tensor<4x32xf32>) -> tensor<4x32xf32>
  %3 = nn.rsqrt %2 : (tensor<4x32xf32>) -> tensor<4x32xf32>
  %4 = nn.log %3 : (tensor<4x32xf32>) -> tensor<4x32xf32>
  %5 = nn.tanh %4 : (tensor<4x32xf32>) -> tensor<4x32xf32>
  return %5 : tensor<4x32xf32>
}
