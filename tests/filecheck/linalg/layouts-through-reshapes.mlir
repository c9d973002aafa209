// RUN: qopt %s --split-input-file -p convert-qnn-to-linalg,assign-layouts | filecheck %s

// Height and width are neighbours in memory, so merging them moves nothing.
func.func @main(%x: tensor<1x4x5x8xf32>) -> tensor<1x20x8xf32> {
  %0 = nn.transpose %x by [0, 3, 1, 2] : (tensor<1x4x5x8xf32>) -> tensor<1x8x4x5xf32>
  %1 = nn.reshape %0 to [1, 8, 20] : (tensor<1x8x4x5xf32>) -> tensor<1x8x20xf32>
  %2 = nn.transpose %1 by [0, 2, 1] : (tensor<1x8x20xf32>) -> tensor<1x20x8xf32>
  return %2 : tensor<1x20x8xf32>
}

// CHECK-LABEL: func.func @main
// CHECK-NOT:   linalg.generic
// CHECK:       tensor.reshape %x{{.*}} -> tensor<1x20x8xf32>
// CHECK-NEXT:  return

// -----

// Channels and height are not.
func.func @main(%x: tensor<1x4x5x8xf32>) -> tensor<1x32x5xf32> {
  %0 = nn.transpose %x by [0, 3, 1, 2] : (tensor<1x4x5x8xf32>) -> tensor<1x8x4x5xf32>
  %1 = nn.reshape %0 to [1, 32, 5] : (tensor<1x8x4x5xf32>) -> tensor<1x32x5xf32>
  return %1 : tensor<1x32x5xf32>
}

// CHECK-LABEL: func.func @main
// CHECK:       } -> tensor<1x8x4x5xf32>
// CHECK:       tensor.reshape
