// RUN: %diagnose

func.func @f(%x: tensor<2x3xf32>, %s: tensor<2xf32>, %z: tensor<i8>) {
  // expected-error@+1 {{scale must be a scalar, a one-element vector or a vector of 3 along axis 1 of (2, 3), but has shape (2,)}}
  %y = qnn.quantize %x to(%s, %z) axis 1 : (tensor<2x3xf32>, tensor<2xf32>, tensor<i8>) -> tensor<2x3xi8>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %s: tensor<f32>, %z: tensor<4xi8>) {
  // expected-error@+1 {{zero_point must be a scalar, a one-element vector or a vector of 3 along axis 1 of (2, 3), but has shape (4,)}}
  %y = qnn.quantize %x to(%s, %z) axis 1 : (tensor<2x3xf32>, tensor<f32>, tensor<4xi8>) -> tensor<2x3xi8>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %s: tensor<1x1xf32>, %z: tensor<i8>) {
  // expected-error@+1 {{scale must be a scalar, a one-element vector or a vector of 3 along axis 1 of (2, 3), but has shape (1, 1)}}
  %y = qnn.quantize %x to(%s, %z) axis 1 : (tensor<2x3xf32>, tensor<1x1xf32>, tensor<i8>) -> tensor<2x3xi8>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %s: tensor<3xf32>, %z: tensor<i8>) {
  // expected-error@+1 {{when the op on (2, 3) names no axis, but has shape (3,)}}
  %y = qnn.quantize %x to(%s, %z) : (tensor<2x3xf32>, tensor<3xf32>, tensor<i8>) -> tensor<2x3xi8>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %s: tensor<3xf32>, %z: tensor<i8>) {
  // expected-error@+1 {{axis 2 is out of range for shape (2, 3)}}
  %y = qnn.quantize %x to(%s, %z) axis 2 : (tensor<2x3xf32>, tensor<3xf32>, tensor<i8>) -> tensor<2x3xi8>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %s: tensor<i32>, %z: tensor<i8>) {
  // expected-error@+1 {{scale must hold f32, not i32}}
  %y = qnn.quantize %x to(%s, %z) : (tensor<2x3xf32>, tensor<i32>, tensor<i8>) -> tensor<2x3xi8>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %s: tensor<f32>, %z: tensor<ui8>) {
  // expected-error@+1 {{zero_point must hold i8, not ui8}}
  %y = qnn.quantize %x to(%s, %z) : (tensor<2x3xf32>, tensor<f32>, tensor<ui8>) -> tensor<2x3xi8>
  return
}

// -----

func.func @f(%x: tensor<2x3xi8>, %s: tensor<f32>, %z: tensor<2xi8>) {
  // expected-error@+1 {{zero_point must be a scalar, a one-element vector or a vector of 3 along axis 1 of (2, 3), but has shape (2,)}}
  %y = qnn.dequantize %x from(%s, %z) axis 1 : (tensor<2x3xi8>, tensor<f32>, tensor<2xi8>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xi32>, %s: tensor<f32>, %z: tensor<i32>, %t: tensor<2xf32>, %u: tensor<i8>) {
  // expected-error@+1 {{output_scale must be a scalar, a one-element vector or a vector of 3 along axis 1 of (2, 3), but has shape (2,)}}
  %y = qnn.requantize %x from(%s, %z) to(%t, %u) axis 1 : (tensor<2x3xi32>, tensor<f32>, tensor<i32>, tensor<2xf32>, tensor<i8>) -> tensor<2x3xi8>
  return
}

// -----

func.func @f(%x: tensor<2x3xi32>, %s: tensor<f32>, %z: tensor<i32>, %t: tensor<f32>, %u: tensor<i8>, %b: tensor<2xi32>) {
  // expected-error@+1 {{bias must be a scalar, a one-element vector or a vector of 3 along axis 1 of (2, 3), but has shape (2,)}}
  %y = qnn.requantize %x from(%s, %z) to(%t, %u) bias %b axis 1 : (tensor<2x3xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<i8>, tensor<2xi32>) -> tensor<2x3xi8>
  return
}

// -----

func.func @f(%x: tensor<2x3xi32>, %s: tensor<f32>, %z: tensor<i32>, %t: tensor<f32>, %u: tensor<i8>, %b: tensor<3xi8>) {
  // expected-error@+1 {{bias must hold one of i32, i64, f32, not i8}}
  %y = qnn.requantize %x from(%s, %z) to(%t, %u) bias %b axis 1 : (tensor<2x3xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<i8>, tensor<3xi8>) -> tensor<2x3xi8>
  return
}

// -----

func.func @f(%a: tensor<2x3xi8>, %b: tensor<2x3xi8>, %s: tensor<f32>, %t: tensor<2xf32>, %z: tensor<i8>) {
  // expected-error@+1 {{rhs_scale must be a scalar, a one-element vector or a vector of 3 along axis 1 of (2, 3), but has shape (2,)}}
  %y = qnn.add %a from(%s, %z), %b from(%t, %z) to(%s, %z) axis 1 : (tensor<2x3xi8>, tensor<f32>, tensor<i8>, tensor<2x3xi8>, tensor<2xf32>, tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<2x3xi8>
  return
}

// -----

func.func @f(%x: tensor<1x3x4x4xi8>, %s: tensor<4xf32>, %z: tensor<i8>) {
  // expected-error@+1 {{parameters may not lie along the pooled axis 2 of (1, 3, 4, 4)}}
  %y = qnn.avg_pool2d %x from(%s, %z) to(%s, %z) axis 2 kernel [1, 1] : (tensor<1x3x4x4xi8>, tensor<4xf32>, tensor<i8>, tensor<4xf32>, tensor<i8>) -> tensor<1x3x4x4xi8>
  return
}

// -----

func.func @f(%x: tensor<1x3x4x4xui8>, %zx: tensor<3xui8>, %w: tensor<5x3x1x1xi8>, %zw: tensor<i8>) {
  // expected-error@+1 {{input_zero_point must be a scalar or a one-element vector, but has shape (3,); a vector may not lie along the reduced axis 1 of (1, 3, 4, 4)}}
  %y = qnn.conv2d %x zero_point %zx, %w zero_point %zw : (tensor<1x3x4x4xui8>, tensor<3xui8>, tensor<5x3x1x1xi8>, tensor<i8>) -> tensor<1x5x4x4xi32>
  return
}

// -----

func.func @f(%x: tensor<1x3x4x4xui8>, %zx: tensor<ui8>, %w: tensor<5x3x1x1xi8>, %zw: tensor<3xi8>) {
  // expected-error@+1 {{vector of 5 along axis 0 of (5, 3, 1, 1), but has shape (3,); a vector may not lie along the reduced axis 1}}
  %y = qnn.conv2d %x zero_point %zx, %w zero_point %zw : (tensor<1x3x4x4xui8>, tensor<ui8>, tensor<5x3x1x1xi8>, tensor<3xi8>) -> tensor<1x5x4x4xi32>
  return
}

// -----

func.func @f(%x: tensor<2x8xui8>, %zx: tensor<8xui8>, %w: tensor<3x8xi8>, %zw: tensor<i8>) {
  // expected-error@+1 {{vector of 2 along axis 0 of (2, 8), but has shape (8,); a vector may not lie along the reduced axis 1}}
  %y = qnn.dense %x zero_point %zx, %w zero_point %zw : (tensor<2x8xui8>, tensor<8xui8>, tensor<3x8xi8>, tensor<i8>) -> tensor<2x3xi32>
  return
}

// -----

func.func @f(%x: tensor<2x8xui8>, %zx: tensor<ui8>, %w: tensor<8x3xi8>, %zw: tensor<8xi8>) {
  // expected-error@+1 {{vector of 3 along axis 1 of (8, 3), but has shape (8,); a vector may not lie along the reduced axis 0}}
  %y = qnn.batch_matmul %x zero_point %zx, %w zero_point %zw : (tensor<2x8xui8>, tensor<ui8>, tensor<8x3xi8>, tensor<8xi8>) -> tensor<2x3xi32>
  return
}

// -----

func.func @f(%x: tensor<1x4x5x5xi8>, %zx: tensor<i8>, %w: tensor<4x3x1x1xi8>, %zw: tensor<12xi8>) {
  // expected-error@+1 {{vector of 6 along axis 1 of (4, 6, 1, 1), but has shape (12,)}}
  %y = qnn.conv2d_transpose %x zero_point %zx, %w zero_point %zw groups 2 : (tensor<1x4x5x5xi8>, tensor<i8>, tensor<4x3x1x1xi8>, tensor<12xi8>) -> tensor<1x6x5x5xi32>
  return
}

// -----

func.func @f(%x: tensor<1x4x5x5xi8>, %zx: tensor<i8>, %w: tensor<4x3x1x1xi8>, %zw: tensor<4xi8>) {
  // expected-error@+1 {{but has shape (4,); a vector may not lie along the reduced axis 0}}
  %y = qnn.conv2d_transpose %x zero_point %zx, %w zero_point %zw groups 2 : (tensor<1x4x5x5xi8>, tensor<i8>, tensor<4x3x1x1xi8>, tensor<4xi8>) -> tensor<1x6x5x5xi32>
  return
}

// -----

func.func @f(%x: tensor<1x4x5x5xi8>, %zx: tensor<4xi8>, %w: tensor<4x3x1x1xi8>, %zw: tensor<i8>) {
  // expected-error@+1 {{input_zero_point must be a scalar or a one-element vector, but has shape (4,)}}
  %y = qnn.conv2d_transpose %x zero_point %zx, %w zero_point %zw groups 2 : (tensor<1x4x5x5xi8>, tensor<4xi8>, tensor<4x3x1x1xi8>, tensor<i8>) -> tensor<1x6x5x5xi32>
  return
}

// -----

func.func @f(%x: tensor<2x10xf32>, %s: tensor<2x2xf32>, %z: tensor<i8>) {
  // expected-error@+1 {{scale must be a scalar, or of shape (2, 3) for blocks of 4 along axis 1 of (2, 10), but has shape (2, 2)}}
  %y = qnn.quantize_blocks %x to(%s, %z) axis 1 block_size 4 : (tensor<2x10xf32>, tensor<2x2xf32>, tensor<i8>) -> tensor<2x10xi8>
  return
}

// -----

func.func @f(%x: tensor<2x8xi8>, %s: tensor<2x2xf32>, %z: tensor<2xi8>) {
  // expected-error@+1 {{zero_point must be a scalar, or of shape (2, 2) for blocks of 4 along axis 1 of (2, 8), but has shape (2,)}}
  %y = qnn.dequantize_blocks %x from(%s, %z) axis 1 block_size 4 : (tensor<2x8xi8>, tensor<2x2xf32>, tensor<2xi8>) -> tensor<2x8xf32>
  return
}

// -----

func.func @f(%x: tensor<2x8xi8>, %s: tensor<2x2xf32>, %z: tensor<ui8>) {
  // expected-error@+1 {{zero_point must hold i8, not ui8}}
  %y = qnn.dequantize_blocks %x from(%s, %z) axis 1 block_size 4 : (tensor<2x8xi8>, tensor<2x2xf32>, tensor<ui8>) -> tensor<2x8xf32>
  return
}

// -----

func.func @f(%a: tensor<2x1xi8>, %b: tensor<2x3xi8>, %s: tensor<f32>, %t: tensor<3xf32>, %z: tensor<i8>, %u: tensor<i8>) {
  // expected-error@+1 {{each scale must be a scalar or a one-element vector when the op on (2, 3) names no axis, but has shape (3,)}}
  %y = qnn.concatenate(%a, %b) from([%s, %t], [%z, %u]) to(%s, %z) axis 1 : (tensor<2x1xi8>, tensor<2x3xi8>, tensor<f32>, tensor<3xf32>, tensor<i8>, tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<2x4xi8>
  return
}

// -----

func.func @f(%a: tensor<2x1xi8>, %b: tensor<2x3xui8>, %s: tensor<f32>, %t: tensor<f32>, %z: tensor<i8>, %u: tensor<i8>) {
  // expected-error@+1 {{each zero point must hold ui8, not i8}}
  %y = qnn.concatenate(%a, %b) from([%s, %t], [%z, %u]) to(%s, %z) axis 1 : (tensor<2x1xi8>, tensor<2x3xui8>, tensor<f32>, tensor<f32>, tensor<i8>, tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<2x4xi8>
  return
}

// -----

func.func @f(%x: tensor<2x3xi8>, %s: tensor<3xf32>, %z: tensor<i8>, %t: tensor<f32>, %u: tensor<i8>) {
  // expected-error@+1 {{its scales and zero points are scalars, so it takes no axis}}
  %y = qnn.tanh %x from(%s, %z) to(%t, %u) axis 1 : (tensor<2x3xi8>, tensor<3xf32>, tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<2x3xi8>
  return
}

// -----

func.func @f(%x: tensor<2x3xi8>, %s: tensor<f32>, %z: tensor<i8>, %t: tensor<3xf32>, %u: tensor<i8>) {
  // expected-error@+1 {{output_scale must be a scalar or a one-element vector when the op on (2, 3) names no axis}}
  %y = qnn.leaky_relu %x from(%s, %z) to(%t, %u) alpha 0.5 : (tensor<2x3xi8>, tensor<f32>, tensor<i8>, tensor<3xf32>, tensor<i8>) -> tensor<2x3xi8>
  return
}

// -----

func.func @f(%x: tensor<2xf32>, %code: tensor<i32>, %s: tensor<f32>, %z: tensor<i8>) {
  // expected-error@+1 {{zero_point must hold i32, not i8}}
  %y = qnn.simulated_quantize %x as %code with(%s, %z) : (tensor<2xf32>, tensor<i32>, tensor<f32>, tensor<i8>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %code: tensor<i32>, %s: tensor<2xf32>, %z: tensor<i32>) {
  // expected-error@+1 {{scale must be a scalar, a one-element vector or a vector of 3 along axis 1 of (2, 3), but has shape (2,)}}
  %y = qnn.simulated_quantize %x as %code with(%s, %z) axis 1 : (tensor<2x3xf32>, tensor<i32>, tensor<2xf32>, tensor<i32>) -> tensor<2x3xf32>
  return
}
