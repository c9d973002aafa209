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

// -----

// A shuffle of channels needs one copy, which leaves them last.
func.func @main(%x: tensor<1x4x5x32xf32>) -> tensor<1x4x5x32xf32> {
  %0 = nn.transpose %x by [0, 3, 1, 2] : (tensor<1x4x5x32xf32>) -> tensor<1x32x4x5xf32>
  %1 = nn.reshape %0 to [1, 2, 16, 4, 5] : (tensor<1x32x4x5xf32>) -> tensor<1x2x16x4x5xf32>
  %2 = nn.transpose %1 by [0, 2, 1, 3, 4] : (tensor<1x2x16x4x5xf32>) -> tensor<1x16x2x4x5xf32>
  %3 = nn.reshape %2 to [1, 32, 4, 5] : (tensor<1x16x2x4x5xf32>) -> tensor<1x32x4x5xf32>
  %4 = nn.transpose %3 by [0, 2, 3, 1] : (tensor<1x32x4x5xf32>) -> tensor<1x4x5x32xf32>
  return %4 : tensor<1x4x5x32xf32>
}

// CHECK-LABEL: func.func @main
// CHECK:       linalg.generic
// CHECK:       } -> tensor<1x4x5x16x2xf32>
// CHECK-NOT:   linalg.generic
// CHECK:       return
