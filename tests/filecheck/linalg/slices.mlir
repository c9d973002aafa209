// RUN: qopt %s --target x86-avx2 --stop-after linalg | filecheck %s

// A slice that starts at 0 cannot be said by an indexing map alone.
// CHECK-LABEL: func.func private @map_0(
// CHECK:       tensor.extract_slice {{.*}}[0, 0] [3, 2] [1, 1]
func.func @main(%x: tensor<3x4xf32>) -> tensor<3x2xf32> {
  %y = nn.slice %x starts [0, 0] sizes [3, 2] steps [1, 1] : (tensor<3x4xf32>) -> tensor<3x2xf32>
  return %y : tensor<3x2xf32>
}
