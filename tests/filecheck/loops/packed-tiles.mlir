// RUN: qopt %s --target x86-avx2 --stop-after loops | filecheck %s

// On AVX2 the tiles of many rows share one unpacked panel: 64 weights for each of 16 columns.
// CHECK:     %[[PANEL:.*]] = memref.alloca() {{.*}} memref<256xi32>
// CHECK:     arith.andi {{.*}}vector<16xi32>
// CHECK:     vector.store {{.*}}, %[[PANEL]]
// CHECK:     vector.load %[[PANEL]]
// CHECK-NOT: arith.andi
// CHECK:     kernel.dot "vpmaddwd"
func.func @main(%q: tensor<8x64xi8>, %sq: tensor<8x2xf32>) -> tensor<8x32xf32> {
  %w = arith.constant dense<33> : tensor<32x2x16xui8>
  %s = arith.constant dense<0.5> : tensor<f32>
  %z = arith.constant dense<8> : tensor<ui8>
  %y = qnn.packed_dense %q scale %sq, %w from(%s, %z) bits 4
    : (tensor<8x64xi8>, tensor<8x2xf32>, tensor<32x2x16xui8>, tensor<f32>, tensor<ui8>) -> tensor<8x32xf32>
  return %y : tensor<8x32xf32>
}
