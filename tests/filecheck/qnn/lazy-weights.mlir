// RUN: qopt %s -p simplify-graph | filecheck %s
// RUN: qopt %s -p simplify-graph,convert-qnn-to-linalg | filecheck %s --check-prefix LINALG

// Only the rows that are read are decoded, and the weights just before their layer.
// CHECK:      %[[BITS:.*]] = nn.gather %{{.*}}[%ids] {{.*}} -> tensor<5x2xui8>
// CHECK-NEXT: nn.decode %[[BITS]] from "e4m3fn" lazy
// CHECK-NEXT: nn.gather %{{.*}}[%ids] {{.*}} -> tensor<5x1xf32>
// CHECK-NEXT: nn.mul
// CHECK-NEXT: nn.tanh
// CHECK-NEXT: nn.decode {{.*}} from "e2m1fn" lazy
// CHECK-NEXT: nn.dense

// 4-bit weights lie two to a byte.
// LINALG:     arith.constant dense<[49, 66]> : tensor<2xi8>
func.func @main(%ids: tensor<5xi32>) -> tensor<5x2xf32> {
  %nibbles = arith.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xui8>
  %weights = nn.decode %nibbles from "e2m1fn" lazy : (tensor<2x2xui8>) -> tensor<2x2xf32>
  %bytes = arith.constant dense<[[10, 20], [30, 40], [50, 60]]> : tensor<3x2xui8>
  %scales = arith.constant dense<[[1.0], [2.0], [3.0]]> : tensor<3x1xf32>
  %steps = nn.decode %bytes from "e4m3fn" lazy : (tensor<3x2xui8>) -> tensor<3x2xf32>
  %table = nn.mul %steps, %scales : (tensor<3x2xf32>, tensor<3x1xf32>) -> tensor<3x2xf32>
  %rows = nn.gather %table[%ids] axis 0 : (tensor<3x2xf32>, tensor<5xi32>) -> tensor<5x2xf32>
  %x = nn.tanh %rows : (tensor<5x2xf32>) -> tensor<5x2xf32>
  %y = nn.dense %x, %weights : (tensor<5x2xf32>, tensor<2x2xf32>) -> tensor<5x2xf32>
  return %y : tensor<5x2xf32>
}
