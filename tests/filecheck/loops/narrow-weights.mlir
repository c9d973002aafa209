// RUN: qopt %s --target x86-avx2 --stop-after loops --elide-constants 4 | filecheck %s

// So many weights stay 8 bits wide in memory, and the inner loop widens them.
// CHECK: kernel.cast "sext" {{.*}} : vector<16xi8> to vector<16xi16>
// CHECK: kernel.dot "vpmaddwd"
// CHECK: memref.global{{.*}}memref<131072xi8>
func.func @main(%x: tensor<12x512xui8>) -> tensor<12x256xi32> {
  %z = arith.constant dense<0> : tensor<ui8>
  %zw = arith.constant dense<0> : tensor<i8>
  %w = arith.constant dense<127> : tensor<256x512xi8>
  %y = qnn.dense %x zero_point %z, %w zero_point %zw
    : (tensor<12x512xui8>, tensor<ui8>, tensor<256x512xi8>, tensor<i8>) -> tensor<12x256xi32>
  return %y : tensor<12x256xi32>
}
