// RUN: qopt %s --target x86-avx2 --stop-after linalg | qopt --target x86-avx2 --stop-after loops | filecheck %s
// RUN: qopt %s --target vulkan --stop-after loops | filecheck %s --check-prefix GPU

// Only a vector with a large angle in it takes the steps in float64.
// CHECK-NOT:   "fpext"
// CHECK:       vector.fma
// CHECK-NOT:   "fpext"
// CHECK:       scf.if {{.*}} -> (vector<{{.*}}xf32>) {
// CHECK-NEXT:  "fpext"
// CHECK:       } else {
// CHECK-NEXT:  scf.yield
// CHECK:       vector.fma

// GPU-NOT:     else
// GPU:         "fpext"
// GPU-NOT:     else
func.func @main(%x: tensor<64xf32>) -> tensor<64xf32> {
  %y = nn.sin %x : (tensor<64xf32>) -> tensor<64xf32>
  return %y : tensor<64xf32>
}
