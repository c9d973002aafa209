// RUN: qopt %s -p convert-qnn-to-linalg | filecheck %s

// Only the taps that can fall on the image are visited, so nothing is padded.
func.func @main(%x: tensor<1x8x7x5xf32>) -> tensor<1x8x1x1xf32> {
  %0 = nn.max_pool2d %x kernel [1280, 1280] strides [1280, 1280] ceil_mode
    : (tensor<1x8x7x5xf32>) -> tensor<1x8x1x1xf32>
  return %0 : tensor<1x8x1x1xf32>
}

// CHECK-NOT: tensor.pad
// CHECK:     linalg.generic {{.*}} ins(%x, %{{.*}} : tensor<1x8x7x5xf32>, tensor<7x5xf32>)
