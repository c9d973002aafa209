// RUN: %roundtrip

// CHECK-LABEL: @packed(
// CHECK:      qnn.packed_dense %x, %w from(%s, %z) bits 4 : {{.*}} -> tensor<5x3xf32>
// CHECK-NEXT: qnn.packed_dense %q scale %sq, %w from(%s, %z) bits 4 : {{.*}} -> tensor<5x3xf32>
// CHECK-NEXT: qnn.packed_gather %ids of %w from(%s, %z) bits 2 : {{.*}} -> tensor<7x64xf32>
func.func @packed(%x: tensor<5x32xf32>, %q: tensor<5x32xi8>, %sq: tensor<5x2xf32>, %ids: tensor<7xi64>) {
  %w = arith.constant dense<33> : tensor<3x2x8xui8>
  %s = arith.constant dense<0.5> : tensor<3x2xf32>
  %z = arith.constant dense<8> : tensor<ui8>
  %floats = qnn.packed_dense %x, %w from(%s, %z) bits 4
    : (tensor<5x32xf32>, tensor<3x2x8xui8>, tensor<3x2xf32>, tensor<ui8>) -> tensor<5x3xf32>
  %bytes = qnn.packed_dense %q scale %sq, %w from(%s, %z) bits 4
    : (tensor<5x32xi8>, tensor<5x2xf32>, tensor<3x2x8xui8>, tensor<3x2xf32>, tensor<ui8>) -> tensor<5x3xf32>
  %rows = qnn.packed_gather %ids of %w from(%s, %z) bits 2
    : (tensor<7xi64>, tensor<3x2x8xui8>, tensor<3x2xf32>, tensor<ui8>) -> tensor<7x64xf32>
  return
}
