// RUN: %roundtrip
// RUN: qopt %s -p 'specialize-sizes{symbols=w values=7}' | filecheck %s --check-prefix=FIXED
// RUN: qopt %s --target x86-avx2 -p convert-qnn-to-linalg | filecheck %s --check-prefix=LINALG

// CHECK:  nn.max_pool2d %x kernel [1, 3] strides [1, 2] same "upper"
// CHECK:  nn.max_pool2d %{{.*}} kernel [1, 1] strides [1, 2] {{.*}}["((w + 3) // 4)"]>
// CHECK:  nn.avg_pool2d %x kernel [1, -1]
// CHECK:  nn.pad {{.*}} low [0, 0, 0, -1] high [0, 0, 0, 1] where ["w - 2 * (w // 2)"]

// FIXED:  same "upper" {{.*}} -> tensor<1x2x1x4xf32>
// FIXED:  nn.pad {{.*}} low [0, 0, 0, 1] high [0, 0, 0, 1] : {{.*}} -> tensor<1x2x1x9xf32>

// A signal is taken to leave 128 frames, and an odd one starts a cell later.
// LINALG: func.func @main(%sizes: tensor<1xi64>, %x: tensor<1x2x1x?xf32, ["s0_near_512"]>)
// LINALG: tensor.pad %x low[0, 0, 0, %{{.*}}] high[0, 0, 0, 1]
!signal = tensor<1x2x1x?xf32, ["w"]>
!half = tensor<1x2x1x?xf32, ["(w + 1) // 2"]>
!quarter = tensor<1x2x1x?xf32, ["((w + 3) // 4)"]>
!longer = tensor<1x2x1x?xf32, ["2 * w - 2 * (w // 2) + 1"]>
func.func @main(%x: !signal) -> (!quarter, tensor<1x2x1x1xf32>, !longer) {
  %half = nn.max_pool2d %x kernel [1, 3] strides [1, 2] same "upper" : (!signal) -> !half
  %quarter = nn.max_pool2d %half kernel [1, 1] strides [1, 2] : (!half) -> !quarter
  %mean = nn.avg_pool2d %x kernel [1, -1] : (!signal) -> tensor<1x2x1x1xf32>
  %zero = arith.constant dense<0.0> : tensor<f32>
  %longer = nn.pad %x with %zero low [0, 0, 0, -1] high [0, 0, 0, 1] where ["w - 2 * (w // 2)"]
    : (!signal, tensor<f32>) -> !longer
  return %quarter, %mean, %longer : !quarter, tensor<1x2x1x1xf32>, !longer
}
