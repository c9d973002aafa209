// Three convolutions that differ only in their weights, and a residual add. The tests of the
// passes follow these down the pipeline.
func.func @main(%x: tensor<1x16x12x12xui8>) -> tensor<1x16x12x12xui8> {
  %z = arith.constant dense<3> : tensor<ui8>
  %zw = arith.constant dense<0> : tensor<i8>
  %zs = arith.constant dense<0> : tensor<i32>
  %s = arith.constant dense<0.01> : tensor<f32>
  %one = arith.constant dense<1.0> : tensor<f32>
  %w0 = arith.constant dense<1> : tensor<16x16x3x3xi8>
  %w1 = arith.constant dense<2> : tensor<16x16x3x3xi8>
  %w2 = arith.constant dense<3> : tensor<16x16x3x3xi8>
  %0 = qnn.conv2d %x zero_point %z, %w0 zero_point %zw padding [1, 1, 1, 1] {node = "first"}
    : (tensor<1x16x12x12xui8>, tensor<ui8>, tensor<16x16x3x3xi8>, tensor<i8>) -> tensor<1x16x12x12xi32>
  %1 = qnn.requantize %0 from(%s, %zs) to(%one, %z)
    : (tensor<1x16x12x12xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<ui8>) -> tensor<1x16x12x12xui8>
  %2 = qnn.conv2d %1 zero_point %z, %w1 zero_point %zw padding [1, 1, 1, 1] {node = "second"}
    : (tensor<1x16x12x12xui8>, tensor<ui8>, tensor<16x16x3x3xi8>, tensor<i8>) -> tensor<1x16x12x12xi32>
  %3 = qnn.requantize %2 from(%s, %zs) to(%one, %z)
    : (tensor<1x16x12x12xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<ui8>) -> tensor<1x16x12x12xui8>
  %4 = qnn.conv2d %3 zero_point %z, %w2 zero_point %zw padding [1, 1, 1, 1] {node = "third"}
    : (tensor<1x16x12x12xui8>, tensor<ui8>, tensor<16x16x3x3xi8>, tensor<i8>) -> tensor<1x16x12x12xi32>
  %5 = qnn.requantize %4 from(%s, %zs) to(%one, %z)
    : (tensor<1x16x12x12xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<ui8>) -> tensor<1x16x12x12xui8>
  %6 = qnn.add %5 from(%one, %z), %x from(%one, %z) to(%one, %z)
    : (tensor<1x16x12x12xui8>, tensor<f32>, tensor<ui8>, tensor<1x16x12x12xui8>, tensor<f32>, tensor<ui8>, tensor<f32>, tensor<ui8>) -> tensor<1x16x12x12xui8>
  return %6 : tensor<1x16x12x12xui8>
}
