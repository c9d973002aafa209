// RUN: qopt %s -p legalize-bias | filecheck %s

// The sum is at most 255 * (100 + 100) = 51000, and 2^31 - 1 - 51000 = 2147432647.
func.func @main(%x: tensor<2xui8>, %s: tensor<f32>) -> (tensor<1xui8>, tensor<1xui8>) {
  %w = arith.constant dense<100> : tensor<1x2xi8>
  %z = arith.constant dense<0> : tensor<ui8>
  %zw = arith.constant dense<0> : tensor<i8>
  %zs = arith.constant dense<0> : tensor<i32>
  %fits = arith.constant dense<2147432647> : tensor<i32>
  %overflows = arith.constant dense<2147432648> : tensor<i32>
  %sums = qnn.dense %x zero_point %z, %w zero_point %zw : (tensor<2xui8>, tensor<ui8>, tensor<1x2xi8>, tensor<i8>) -> tensor<1xi32>
  // CHECK: %a = qnn.requantize {{.*}} bias %fits : ({{.*}}, tensor<i32>) ->
  %a = qnn.requantize %sums from(%s, %zs) to(%s, %z) bias %fits : (tensor<1xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<ui8>, tensor<i32>) -> tensor<1xui8>
  // CHECK: %b = qnn.requantize {{.*}} : ({{.*}}, tensor<f32>) ->
  %b = qnn.requantize %sums from(%s, %zs) to(%s, %z) bias %overflows : (tensor<1xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<ui8>, tensor<i32>) -> tensor<1xui8>
  return %a, %b : tensor<1xui8>, tensor<1xui8>
}
