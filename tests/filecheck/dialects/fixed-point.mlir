// RUN: %roundtrip

// CHECK-LABEL: @per_channel(
// CHECK-NEXT: %y = qnn.rescale %x by(%m, %s) to %z bias %b rounding "twice" : ({{.*}}) -> tensor<2x3xi8>
func.func @per_channel(%x: tensor<2x3xi32>, %m: tensor<3xi32>, %s: tensor<3xi32>, %z: tensor<i8>, %b: tensor<3xi32>) {
  %y = qnn.rescale %x by(%m, %s) to %z bias %b rounding "twice"
    : (tensor<2x3xi32>, tensor<3xi32>, tensor<3xi32>, tensor<i8>, tensor<3xi32>) -> tensor<2x3xi8>
  return
}

// CHECK-LABEL: @all_broadcast(
// CHECK-NEXT: %y = qnn.rescale %x by(%m, %s) to %z rounding "upward" : ({{.*}}) -> tensor<2x3xi16>
func.func @all_broadcast(%x: tensor<3xi64>, %m: tensor<2x1xi32>, %s: tensor<i32>, %z: tensor<i16>) {
  %y = qnn.rescale %x by(%m, %s) to %z rounding "upward"
    : (tensor<3xi64>, tensor<2x1xi32>, tensor<i32>, tensor<i16>) -> tensor<2x3xi16>
  return
}

// CHECK-LABEL: @mean_pool(
// CHECK-NEXT: %y = qnn.mean_pool2d %x kernel [2, 2] strides [2, 2] : ({{.*}}) -> tensor<1x3x2x2xui8>
func.func @mean_pool(%x: tensor<1x3x4x4xui8>) {
  %y = qnn.mean_pool2d %x kernel [2, 2] strides [2, 2] : (tensor<1x3x4x4xui8>) -> tensor<1x3x2x2xui8>
  return
}
