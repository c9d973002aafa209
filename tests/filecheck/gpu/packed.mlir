// RUN: qopt %s --target cuda-sm80 --stop-after linalg -o %t.mlir
// RUN: filecheck %s --check-prefix LINALG < %t.mlir
// RUN: qopt %t.mlir --stop-after loops | filecheck %s

// LINALG: implementation = "packed", instruction = "dp4a.s8.s8", tile = array<i64: 8, 128>

// The inputs go to shared memory. The next block's four words are loaded before this one's are
// multiplied, each by two words of eight rows.
// CHECK-LABEL:    func.func private @dot_
// CHECK:          vector.store %{{.*}}, %shared
// CHECK:          "gpu.barrier"
// CHECK-COUNT-4:  vector.load {{.*}} : memref<256xi32>, vector<1xi32>
// CHECK-COUNT-64: kernel.dot_words "dp4a.s8.s8"
// CHECK-NOT:      kernel.dot_words
// CHECK:          vector.fma {{.*}} : vector<8xf32>
func.func @main(%q: tensor<2000x64xi8>, %sq: tensor<2000x2xf32>) -> tensor<2000x32xf32> {
  %w = arith.constant dense<33> : tensor<32x2x16xui8>
  %s = arith.constant dense<0.5> : tensor<f32>
  %z = arith.constant dense<8> : tensor<ui8>
  %y = qnn.packed_dense %q scale %sq, %w from(%s, %z) bits 4
    : (tensor<2000x64xi8>, tensor<2000x2xf32>, tensor<32x2x16xui8>, tensor<f32>, tensor<ui8>) -> tensor<2000x32xf32>
  return %y : tensor<2000x32xf32>
}
