// RUN: %roundtrip

// CHECK-LABEL: @cumulative_sum(
// CHECK-NEXT: nn.cumulative_sum %x over -1 : (tensor<2x9xf32>) -> tensor<2x9xf32>
// CHECK-NEXT: nn.cumulative_sum %x over 0 exclusive reverse :
func.func @cumulative_sum(%x: tensor<2x9xf32>) {
  %sums = nn.cumulative_sum %x over -1 : (tensor<2x9xf32>) -> tensor<2x9xf32>
  %rest = nn.cumulative_sum %x over 0 exclusive reverse : (tensor<2x9xf32>) -> tensor<2x9xf32>
  return
}

// CHECK-LABEL: @scatter(
// CHECK-NEXT: nn.scatter %x[%rows] "max" %updates : ({{.*}}) -> tensor<5x2xui8>
func.func @scatter(%x: tensor<5x2xui8>, %rows: tensor<3xi32>, %updates: tensor<3x2xui8>) {
  %y = nn.scatter %x[%rows] "max" %updates
    : (tensor<5x2xui8>, tensor<3xi32>, tensor<3x2xui8>) -> tensor<5x2xui8>
  return
}

// CHECK-LABEL: @random(
// CHECK-NEXT: nn.random seed -7 : tensor<?x2xf32, ["length"]>
// CHECK-NEXT: nn.random seed 1 at %step : tensor<i64> : tensor<2xf32>
func.func @random(%step: tensor<i64>) {
  %noise = nn.random seed -7 : tensor<?x2xf32, ["length"]>
  %fresh = nn.random seed 1 at %step : tensor<i64> : tensor<2xf32>
  return
}
