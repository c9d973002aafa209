// RUN: %roundtrip

// CHECK-LABEL: @attention(
// CHECK-NEXT: nn.append %past, %new at %zero to [1, 2, 9, 8] : {{.*}} -> tensor<1x2x9x8xf32>
// CHECK-NEXT: nn.attention %q, %cache, %cache from %zero to %end sink %sink scale 5.000000e-01 :
// CHECK-NEXT: nn.attention {{.*}} sink %sink bias %bias scale 5.000000e-01 cap 3.000000e+01 :
func.func @attention(
  %q: tensor<1x4x3x8xf32>, %past: tensor<1x2x5x8xf32>, %new: tensor<1x2x3x8xf32>,
  %zero: tensor<i32>, %end: tensor<3xi32>, %sink: tensor<4xf32>, %bias: tensor<9xf32>
) {
  %cache = nn.append %past, %new at %zero to [1, 2, 9, 8]
    : (tensor<1x2x5x8xf32>, tensor<1x2x3x8xf32>, tensor<i32>) -> tensor<1x2x9x8xf32>
  %plain = nn.attention %q, %cache, %cache from %zero to %end sink %sink scale 0.5
    : (tensor<1x4x3x8xf32>, tensor<1x2x9x8xf32>, tensor<1x2x9x8xf32>, tensor<i32>, tensor<3xi32>, tensor<4xf32>) -> tensor<1x4x3x8xf32>
  %capped = nn.attention %q, %cache, %cache from %zero to %end sink %sink bias %bias scale 0.5 cap 30.0
    : (tensor<1x4x3x8xf32>, tensor<1x2x9x8xf32>, tensor<1x2x9x8xf32>, tensor<i32>, tensor<3xi32>, tensor<4xf32>, tensor<9xf32>) -> tensor<1x4x3x8xf32>
  return
}
