// RUN: qopt %layers --target x86-avx2 -p convert-qnn-to-linalg,select-implementations,assign-layouts | filecheck %s --check-prefix=LAYERS
// RUN: qopt %s -p convert-qnn-to-linalg,assign-layouts | filecheck %s

// Channels are last from the first convolution on, and go back only for the output.
// LAYERS:      tensor.pad %x low[0, 0, 1, 1]
// LAYERS:      outs({{.*}} : tensor<1x12x12x16xi32>) {{.*}}node = "first"
// LAYERS-NOT:  } -> tensor<1x16x12x12x
// LAYERS:      tensor.pad {{.*}} low[0, 1, 1, 0]
// LAYERS-NOT:  } -> tensor<1x16x12x12x
// LAYERS:      node = "third"
// LAYERS:      } -> tensor<1x16x12x12xi8>
// LAYERS-NEXT: return

// The model's own transpositions cancel.
func.func @main(%x: tensor<2x3x4xf32>) -> tensor<2x3x4xf32> {
  %0 = nn.transpose %x by [1, 2, 0] : (tensor<2x3x4xf32>) -> tensor<3x4x2xf32>
  %1 = nn.mul %0, %0 : (tensor<3x4x2xf32>, tensor<3x4x2xf32>) -> tensor<3x4x2xf32>
  %2 = nn.transpose %1 by [2, 0, 1] : (tensor<3x4x2xf32>) -> tensor<2x3x4xf32>
  return %2 : tensor<2x3x4xf32>
}

// CHECK:      linalg.generic {{.*}} ins(%x :
// CHECK-NOT:  linalg.generic
// CHECK:      return
