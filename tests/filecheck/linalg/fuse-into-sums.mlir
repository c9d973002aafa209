// RUN: qopt %s --target x86-avx2 --stop-after linalg | filecheck %s

// Neither the centred values nor their squares are stored. The sum along the row computes both, and
// the other reader subtracts again.
// CHECK:      func.func private @reduce_0(
// CHECK:      %[[CENTRED:.*]] = arith.subf
// CHECK-NEXT: %[[SQUARE:.*]] = arith.mulf %[[CENTRED]], %[[CENTRED]]
// CHECK-NEXT: arith.addf %{{.*}}, %[[SQUARE]]
// CHECK:      func.func private @map_1(
// CHECK:      %[[AGAIN:.*]] = arith.subf
// CHECK-NEXT: arith.divf %[[AGAIN]]
// CHECK-NOT:  linalg.generic
func.func @main(%x: tensor<4x64xf32>, %mean: tensor<4x1xf32>) -> tensor<4x64xf32> {
  %centred = nn.subtract %x, %mean : (tensor<4x64xf32>, tensor<4x1xf32>) -> tensor<4x64xf32>
  %squares = nn.mul %centred, %centred : (tensor<4x64xf32>, tensor<4x64xf32>) -> tensor<4x64xf32>
  %sum = nn.reduce_sum %squares over [1] : (tensor<4x64xf32>) -> tensor<4x1xf32>
  %y = nn.divide %centred, %sum : (tensor<4x64xf32>, tensor<4x1xf32>) -> tensor<4x64xf32>
  return %y : tensor<4x64xf32>
}
