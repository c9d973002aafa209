// RUN: qopt %s --target cuda-sm80 --stop-after loops | filecheck %s

// Neighbouring threads read neighbouring bytes, four rows each, and write four bytes of a row.
// CHECK:         %shared = memref.alloca() {{.*}} : memref<2112xi32, 3 : i64>
// CHECK-COUNT-4: vector.load {{.*}} : memref<6144xi8>, vector<1xi8>
// CHECK:         vector.store %{{.*}}, %shared{{.*}} vector<4xi32>
// CHECK:         "gpu.barrier"
// CHECK:         vector.load %shared{{.*}} vector<4xi32>
// CHECK:         vector.store {{.*}} {aligned_to = 4 : i64} : memref<6144xi8>, vector<4xi8>
// CHECK:         kernel.launch
func.func @main(%x: tensor<64x96xi8>) -> tensor<96x64xi8> {
  %y = nn.transpose %x by [1, 0] : (tensor<64x96xi8>) -> tensor<96x64xi8>
  return %y : tensor<96x64xi8>
}
