// RUN: %diagnose

func.func @f(%x: tensor<2xi8>, %s: tensor<f32>, %z: tensor<i8>) {
  // expected-error@+1 {{input must hold f32, not i8}}
  %y = qnn.quantize %x to(%s, %z) : (tensor<2xi8>, tensor<f32>, tensor<i8>) -> tensor<2xi8>
  return
}

// -----

func.func @f(%x: tensor<2xf32>, %s: tensor<f32>, %z: tensor<i64>) {
  // expected-error@+1 {{result must hold one of i8, ui8, i16, ui16, i32, not i64}}
  %y = qnn.quantize %x to(%s, %z) : (tensor<2xf32>, tensor<f32>, tensor<i64>) -> tensor<2xi64>
  return
}

// -----

func.func @f(%x: tensor<2xf32>, %s: tensor<f32>, %z: tensor<i8>) {
  // expected-error@+1 {{the result must have shape (2,), not (3,)}}
  %y = qnn.quantize %x to(%s, %z) : (tensor<2xf32>, tensor<f32>, tensor<i8>) -> tensor<3xi8>
  return
}

// -----

func.func @f(%x: tensor<2xf32>, %s: tensor<f32>, %z: tensor<f32>) {
  // expected-error@+1 {{input must hold one of i8, ui8, i16, ui16, i32, i64, not f32}}
  %y = qnn.dequantize %x from(%s, %z) : (tensor<2xf32>, tensor<f32>, tensor<f32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xi8>, %s: tensor<f32>, %z: tensor<i8>) {
  // expected-error@+1 {{result must hold f32, not i8}}
  %y = qnn.dequantize %x from(%s, %z) : (tensor<2xi8>, tensor<f32>, tensor<i8>) -> tensor<2xi8>
  return
}

// -----

func.func @f(%x: tensor<2xf32>, %s: tensor<f32>, %z: tensor<f32>, %t: tensor<f32>, %u: tensor<i8>) {
  // expected-error@+1 {{input must hold one of i8,}}
  %y = qnn.requantize %x from(%s, %z) to(%t, %u) : (tensor<2xf32>, tensor<f32>, tensor<f32>, tensor<f32>, tensor<i8>) -> tensor<2xi8>
  return
}

// -----

func.func @f(%x: tensor<2xi32>, %s: tensor<f32>, %z: tensor<i32>, %t: tensor<f32>, %u: tensor<f32>) {
  // expected-error@+1 {{result must hold one of i8, ui8, i16, ui16, i32, not f32}}
  %y = qnn.requantize %x from(%s, %z) to(%t, %u) : (tensor<2xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<f32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%zx: tensor<ui8>, %zw: tensor<i8>, %x: tensor<1x4x5x5xui8>, %w: tensor<6x4x3x3xi8>) {
  // expected-error@+1 {{result must hold one of i32, i64, not i8}}
  %y = qnn.conv2d %x zero_point %zx, %w zero_point %zw : (tensor<1x4x5x5xui8>, tensor<ui8>, tensor<6x4x3x3xi8>, tensor<i8>) -> tensor<1x6x3x3xi8>
  return
}

// -----

func.func @f(%zx: tensor<i32>, %zw: tensor<i8>, %x: tensor<2x8xi32>, %w: tensor<3x8xi8>) {
  // expected-error@+1 {{input must hold one of i8, ui8, i16, ui16, not i32}}
  %y = qnn.dense %x zero_point %zx, %w zero_point %zw : (tensor<2x8xi32>, tensor<i32>, tensor<3x8xi8>, tensor<i8>) -> tensor<2x3xi32>
  return
}

// -----

func.func @f(%zx: tensor<i8>, %zw: tensor<f32>, %x: tensor<2x8xi8>, %w: tensor<3x8xf32>) {
  // expected-error@+1 {{weights must hold one of i8, ui8, i16, ui16, not f32}}
  %y = qnn.dense %x zero_point %zx, %w zero_point %zw : (tensor<2x8xi8>, tensor<i8>, tensor<3x8xf32>, tensor<f32>) -> tensor<2x3xi32>
  return
}

// -----

func.func @f(%zx: tensor<ui8>, %zw: tensor<i8>, %x: tensor<4x5x5xui8>, %w: tensor<6x4x3x3xi8>) {
  // expected-error@+1 {{input must have rank 4 (NCHW), not shape (4, 5, 5)}}
  %y = qnn.conv2d %x zero_point %zx, %w zero_point %zw : (tensor<4x5x5xui8>, tensor<ui8>, tensor<6x4x3x3xi8>, tensor<i8>) -> tensor<6x3x3xi32>
  return
}

// -----

func.func @f(%zx: tensor<ui8>, %zw: tensor<i8>, %x: tensor<1x4x5x5xui8>, %w: tensor<6x4x3xi8>) {
  // expected-error@+1 {{weights must have rank 4 (OIHW), not shape (6, 4, 3)}}
  %y = qnn.conv2d %x zero_point %zx, %w zero_point %zw : (tensor<1x4x5x5xui8>, tensor<ui8>, tensor<6x4x3xi8>, tensor<i8>) -> tensor<1x6x3x3xi32>
  return
}

// -----

func.func @f(%zx: tensor<ui8>, %zw: tensor<i8>, %x: tensor<1x4x5x5xui8>, %w: tensor<6x4x3x3xi8>) {
  // expected-error@+1 {{groups must be a positive divisor of the 6 output channels, not 4}}
  %y = qnn.conv2d %x zero_point %zx, %w zero_point %zw groups 4 : (tensor<1x4x5x5xui8>, tensor<ui8>, tensor<6x4x3x3xi8>, tensor<i8>) -> tensor<1x6x3x3xi32>
  return
}

// -----

func.func @f(%zx: tensor<ui8>, %zw: tensor<i8>, %x: tensor<1x4x5x5xui8>, %w: tensor<6x4x3x3xi8>) {
  // expected-error@+1 {{input (1, 4, 5, 5) has 4 channels, but weights (6, 4, 3, 3) in 2 group(s) take 8}}
  %y = qnn.conv2d %x zero_point %zx, %w zero_point %zw groups 2 : (tensor<1x4x5x5xui8>, tensor<ui8>, tensor<6x4x3x3xi8>, tensor<i8>) -> tensor<1x6x3x3xi32>
  return
}

// -----

func.func @f(%zx: tensor<ui8>, %zw: tensor<i8>, %x: tensor<1x4x5x5xui8>, %w: tensor<6x4x3x3xi8>) {
  // expected-error@+1 {{strides must be 2 positive integers, not [0, 1]}}
  %y = qnn.conv2d %x zero_point %zx, %w zero_point %zw strides [0, 1] : (tensor<1x4x5x5xui8>, tensor<ui8>, tensor<6x4x3x3xi8>, tensor<i8>) -> tensor<1x6x3x3xi32>
  return
}

// -----

func.func @f(%zx: tensor<ui8>, %zw: tensor<i8>, %x: tensor<1x4x5x5xui8>, %w: tensor<6x4x3x3xi8>) {
  // expected-error@+1 {{dilations must be 2 positive integers, not [1]}}
  %y = qnn.conv2d %x zero_point %zx, %w zero_point %zw dilations [1] : (tensor<1x4x5x5xui8>, tensor<ui8>, tensor<6x4x3x3xi8>, tensor<i8>) -> tensor<1x6x3x3xi32>
  return
}

// -----

func.func @f(%zx: tensor<ui8>, %zw: tensor<i8>, %x: tensor<1x4x5x5xui8>, %w: tensor<6x4x3x3xi8>) {
  // expected-error@+1 {{padding must be 4 non-negative integers (top, left, bottom, right), not [0, 0, -1, 0]}}
  %y = qnn.conv2d %x zero_point %zx, %w zero_point %zw padding [0, 0, -1, 0] : (tensor<1x4x5x5xui8>, tensor<ui8>, tensor<6x4x3x3xi8>, tensor<i8>) -> tensor<1x6x3x3xi32>
  return
}

// -----

func.func @f(%zx: tensor<ui8>, %zw: tensor<i8>, %x: tensor<1x4x5x5xui8>, %w: tensor<6x4x3x3xi8>) {
  // expected-error@+1 {{the window spans 7 cells, but the padded width is only 5}}
  %y = qnn.conv2d %x zero_point %zx, %w zero_point %zw dilations [1, 3] : (tensor<1x4x5x5xui8>, tensor<ui8>, tensor<6x4x3x3xi8>, tensor<i8>) -> tensor<1x6x3x3xi32>
  return
}

// -----

func.func @f(%zx: tensor<i8>, %zw: tensor<i8>, %x: tensor<i8>, %w: tensor<3x1xi8>) {
  // expected-error@+1 {{input must have rank 1 or more}}
  %y = qnn.dense %x zero_point %zx, %w zero_point %zw : (tensor<i8>, tensor<i8>, tensor<3x1xi8>, tensor<i8>) -> tensor<3xi32>
  return
}

// -----

func.func @f(%zx: tensor<i8>, %zw: tensor<i8>, %x: tensor<2x8xi8>, %w: tensor<8xi8>) {
  // expected-error@+1 {{weights must have rank 2 (units x depth), not shape (8,)}}
  %y = qnn.dense %x zero_point %zx, %w zero_point %zw : (tensor<2x8xi8>, tensor<i8>, tensor<8xi8>, tensor<i8>) -> tensor<2xi32>
  return
}

// -----

func.func @f(%zx: tensor<i8>, %zw: tensor<i8>, %x: tensor<2x8xi8>, %w: tensor<8x3xi8>) {
  // expected-error@+1 {{the reduced axes must be equally long, but input (2, 8) has 8 and weights (8, 3) have 3}}
  %y = qnn.dense %x zero_point %zx, %w zero_point %zw : (tensor<2x8xi8>, tensor<i8>, tensor<8x3xi8>, tensor<i8>) -> tensor<2x3xi32>
  return
}

// -----

func.func @f(%zx: tensor<i8>, %zw: tensor<i8>, %x: tensor<8xi8>, %w: tensor<8x3xi8>) {
  // expected-error@+1 {{both operands must have rank 2 or more, not shapes (8,) and (8, 3)}}
  %y = qnn.batch_matmul %x zero_point %zx, %w zero_point %zw : (tensor<8xi8>, tensor<i8>, tensor<8x3xi8>, tensor<i8>) -> tensor<3xi32>
  return
}

// -----

func.func @f(%zx: tensor<i8>, %zw: tensor<i8>, %x: tensor<2x1x8xi8>, %w: tensor<3x8x3xi8>) {
  // expected-error@+1 {{shapes (2,) and (3,) do not broadcast}}
  %y = qnn.batch_matmul %x zero_point %zx, %w zero_point %zw : (tensor<2x1x8xi8>, tensor<i8>, tensor<3x8x3xi8>, tensor<i8>) -> tensor<3x1x3xi32>
  return
}

// -----

func.func @f(%a: tensor<2xi8>, %b: tensor<3xi8>, %s: tensor<f32>, %t: tensor<f32>, %z: tensor<i8>) {
  // expected-error@+1 {{shapes (2,) and (3,) do not broadcast}}
  %y = qnn.add %a from(%s, %z), %b from(%t, %z) to(%s, %z) : (tensor<2xi8>, tensor<f32>, tensor<i8>, tensor<3xi8>, tensor<f32>, tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<3xi8>
  return
}

// -----

func.func @f(%a: tensor<2xi64>, %b: tensor<2xi64>, %s: tensor<f32>, %t: tensor<f32>, %z: tensor<i64>) {
  // expected-error@+1 {{lhs must hold one of i8, ui8, i16, ui16, i32, not i64}}
  %y = qnn.add %a from(%s, %z), %b from(%t, %z) to(%s, %z) : (tensor<2xi64>, tensor<f32>, tensor<i64>, tensor<2xi64>, tensor<f32>, tensor<i64>, tensor<f32>, tensor<i64>) -> tensor<2xi64>
  return
}

// -----

func.func @f(%x: tensor<1x3x4x4xi32>, %s: tensor<f32>, %z: tensor<i32>) {
  // expected-error@+1 {{input must hold one of i8, ui8, i16, ui16, not i32}}
  %y = qnn.avg_pool2d %x from(%s, %z) to(%s, %z) kernel [1, 1] : (tensor<1x3x4x4xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<i32>) -> tensor<1x3x4x4xi32>
  return
}

// -----

func.func @f(%x: tensor<2xi32>, %z: tensor<i32>, %u: tensor<i8>) {
  %s = arith.constant dense<5.000000e-01> : tensor<f32>
  %t = arith.constant dense<3.000000e+00> : tensor<f32>
  // expected-error@+1 {{rounding must be one of ('half_even', 'upward', 'to_nearest'), not "down"}}
  %y = qnn.requantize %x from(%s, %z) to(%t, %u) rounding "down" : (tensor<2xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<i8>) -> tensor<2xi8>
  return
}

// -----

func.func @f(%x: tensor<2xi32>, %z: tensor<i32>, %u: tensor<i8>, %s: tensor<f32>) {
  %t = arith.constant dense<1.0> : tensor<f32>
  // expected-error@+1 {{rounding "upward" needs finite constant scales, and an output scale other than 0}}
  %y = qnn.requantize %x from(%s, %z) to(%t, %u) rounding "upward" : (tensor<2xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<i8>) -> tensor<2xi8>
  return
}

// -----

func.func @f(%x: tensor<2xi32>, %z: tensor<i32>, %u: tensor<i8>) {
  %s = arith.constant dense<0x7F800000> : tensor<f32>
  %t = arith.constant dense<1.0> : tensor<f32>
  // expected-error@+1 {{rounding "upward" needs finite constant scales, and an output scale other than 0}}
  %y = qnn.requantize %x from(%s, %z) to(%t, %u) rounding "upward" : (tensor<2xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<i8>) -> tensor<2xi8>
  return
}

// -----

func.func @f(%x: tensor<2xi32>, %z: tensor<i32>, %u: tensor<i8>) {
  %s = arith.constant dense<1.0> : tensor<f32>
  %t = arith.constant dense<0.0> : tensor<f32>
  // expected-error@+1 {{rounding "to_nearest" needs finite constant scales, and an output scale other than 0}}
  %y = qnn.requantize %x from(%s, %z) to(%t, %u) rounding "to_nearest" : (tensor<2xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<i8>) -> tensor<2xi8>
  return
}

// -----

func.func @f(%x: tensor<2xi32>, %z: tensor<i32>, %u: tensor<i8>, %b: tensor<f32>) {
  %s = arith.constant dense<5.000000e-01> : tensor<f32>
  %t = arith.constant dense<3.000000e+00> : tensor<f32>
  // expected-error@+1 {{bias must hold one of i32, i64, not f32}}
  %y = qnn.requantize %x from(%s, %z) to(%t, %u) bias %b rounding "upward" : (tensor<2xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<i8>, tensor<f32>) -> tensor<2xi8>
  return
}

// -----

func.func @f(%a: tensor<2xi8>, %b: tensor<2xi8>, %z: tensor<i8>, %t: tensor<f32>) {
  %s = arith.constant dense<1.0> : tensor<f32>
  // expected-error@+1 {{rounding "upward" needs finite constant scales, and an output scale other than 0}}
  %y = qnn.subtract %a from(%s, %z), %b from(%t, %z) to(%s, %z) operand_rounding "upward" : (tensor<2xi8>, tensor<f32>, tensor<i8>, tensor<2xi8>, tensor<f32>, tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<2xi8>
  return
}

// -----

func.func @f(%a: tensor<2xi8>, %b: tensor<2xf32>, %z: tensor<i8>, %s: tensor<f32>, %t: tensor<f32>) {
  // expected-error@+1 {{rhs must hold one of i8, ui8, i16, ui16, i32, not f32}}
  %y = qnn.subtract %a from(%s, %z), %b from(%t, %z) to(%s, %z) : (tensor<2xi8>, tensor<f32>, tensor<i8>, tensor<2xf32>, tensor<f32>, tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<2xi8>
  return
}

// -----

func.func @f(%a: tensor<2xi8>, %b: tensor<2xi8>, %z: tensor<i8>, %s: tensor<f32>, %t: tensor<f32>) {
  // expected-error@+1 {{result must hold one of i8, ui8, i16, ui16, i32, not f32}}
  %y = qnn.subtract %a from(%s, %z), %b from(%t, %z) to(%s, %z) : (tensor<2xi8>, tensor<f32>, tensor<i8>, tensor<2xi8>, tensor<f32>, tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%a: tensor<2xi32>, %b: tensor<2xi32>, %z: tensor<i32>, %s: tensor<f32>, %t: tensor<f32>) {
  // expected-error@+1 {{lhs must hold one of i8, ui8, i16, ui16, not i32}}
  %y = qnn.mul %a from(%s, %z), %b from(%t, %z) to(%s, %z) : (tensor<2xi32>, tensor<f32>, tensor<i32>, tensor<2xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<i32>) -> tensor<2xi32>
  return
}

// -----

func.func @f(%a: tensor<2xi8>, %b: tensor<2xi8>, %z: tensor<i8>, %s: tensor<f32>, %t: tensor<f32>) {
  // expected-error@+1 {{rounding "upward" needs finite constant scales, and an output scale other than 0}}
  %y = qnn.mul %a from(%s, %z), %b from(%t, %z) to(%s, %z) rounding "upward" : (tensor<2xi8>, tensor<f32>, tensor<i8>, tensor<2xi8>, tensor<f32>, tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<2xi8>
  return
}

// -----

func.func @f(%a: tensor<2xi8>, %b: tensor<2xi8>, %z: tensor<i8>) {
  %s = arith.constant dense<1.0e30> : tensor<f32>
  %t = arith.constant dense<1.0e30> : tensor<f32>
  // expected-error@+1 {{rounding "upward" needs lhs_scale * rhs_scale to fit f32}}
  %y = qnn.mul %a from(%s, %z), %b from(%t, %z) to(%s, %z) rounding "upward" : (tensor<2xi8>, tensor<f32>, tensor<i8>, tensor<2xi8>, tensor<f32>, tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<2xi8>
  return
}

// -----

func.func @f(%a: tensor<2x3xi8>, %b: tensor<2x1xf32>, %s: tensor<f32>, %t: tensor<f32>, %z: tensor<i8>, %u: tensor<f32>) {
  // expected-error@+1 {{each tensor must hold one of i8, ui8, i16, ui16, i32, not f32}}
  %y = qnn.concatenate(%a, %b) from([%s, %t], [%z, %u]) to(%s, %z) axis 1 : (tensor<2x3xi8>, tensor<2x1xf32>, tensor<f32>, tensor<f32>, tensor<i8>, tensor<f32>, tensor<f32>, tensor<i8>) -> tensor<2x4xi8>
  return
}

// -----

func.func @f(%a: tensor<2x3xi8>, %b: tensor<3x1xi8>, %s: tensor<f32>, %t: tensor<f32>, %z: tensor<i8>, %u: tensor<i8>) {
  // expected-error@+1 {{shapes (2, 3) and (3, 1) may differ only along axis 1}}
  %y = qnn.concatenate(%a, %b) from([%s, %t], [%z, %u]) to(%s, %z) axis 1 : (tensor<2x3xi8>, tensor<3x1xi8>, tensor<f32>, tensor<f32>, tensor<i8>, tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<2x4xi8>
  return
}

// -----

func.func @f(%a: tensor<2x3xi8>, %b: tensor<2x1xi8>, %t: tensor<f32>, %z: tensor<i8>, %u: tensor<i8>) {
  %s = arith.constant dense<1.0> : tensor<f32>
  // expected-error@+1 {{rounding "upward" needs finite constant scales, and an output scale other than 0}}
  %y = qnn.concatenate(%a, %b) from([%s, %t], [%z, %u]) to(%s, %z) axis 1 rounding "upward" : (tensor<2x3xi8>, tensor<2x1xi8>, tensor<f32>, tensor<f32>, tensor<i8>, tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<2x4xi8>
  return
}

// -----

func.func @f(%x: tensor<2xi32>, %s: tensor<f32>, %z: tensor<i32>, %t: tensor<f32>, %u: tensor<i8>) {
  // expected-error@+1 {{input must hold one of i8, ui8, i16, ui16, not i32}}
  %y = qnn.exp %x from(%s, %z) to(%t, %u) : (tensor<2xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<i8>) -> tensor<2xi8>
  return
}

// -----

func.func @f(%x: tensor<2xi8>, %s: tensor<f32>, %z: tensor<i8>, %t: tensor<f32>, %u: tensor<i32>) {
  // expected-error@+1 {{result must hold one of i8, ui8, i16, ui16, not i32}}
  %y = qnn.gelu %x from(%s, %z) to(%t, %u) : (tensor<2xi8>, tensor<f32>, tensor<i8>, tensor<f32>, tensor<i32>) -> tensor<2xi32>
  return
}

// -----

func.func @f(%x: tensor<2xi8>, %z: tensor<i8>, %u: tensor<i8>) {
  %s = arith.constant dense<5.000000e-01> : tensor<f32>
  %t = arith.constant dense<3.000000e+00> : tensor<f32>
  // expected-error@+1 {{axis 1 is out of range for shape (2,)}}
  %y = qnn.softmax %x from(%s, %z) to(%t, %u) over 1 : (tensor<2xi8>, tensor<f32>, tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<2xi8>
  return
}

// -----

func.func @f(%x: tensor<2xi8>, %z: tensor<i8>, %u: tensor<i8>, %s: tensor<f32>, %t: tensor<f32>) {
  // expected-error@+1 {{input_scale must be a positive constant}}
  %y = qnn.softmax %x from(%s, %z) to(%t, %u) over 0 : (tensor<2xi8>, tensor<f32>, tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<2xi8>
  return
}

// -----

func.func @f(%x: tensor<2xi8>, %z: tensor<i8>, %u: tensor<i8>, %t: tensor<f32>) {
  %s = arith.constant dense<-1.0> : tensor<f32>
  // expected-error@+1 {{input_scale must be a positive constant}}
  %y = qnn.softmax %x from(%s, %z) to(%t, %u) over 0 : (tensor<2xi8>, tensor<f32>, tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<2xi8>
  return
}

// -----

func.func @f(%x: tensor<2x8xf32>, %s: tensor<f32>, %z: tensor<i8>) {
  // expected-error@+1 {{block_size must be positive, not 0}}
  %y = qnn.quantize_blocks %x to(%s, %z) axis 1 block_size 0 : (tensor<2x8xf32>, tensor<f32>, tensor<i8>) -> tensor<2x8xi8>
  return
}

// -----

func.func @f(%x: tensor<2x8xi8>, %s: tensor<f32>, %z: tensor<i8>) {
  // expected-error@+1 {{input must hold f32, not i8}}
  %y = qnn.quantize_blocks %x to(%s, %z) axis 1 block_size 4 : (tensor<2x8xi8>, tensor<f32>, tensor<i8>) -> tensor<2x8xi8>
  return
}

// -----

func.func @f(%x: tensor<2x8xf32>, %s: tensor<f32>, %z: tensor<i32>) {
  // expected-error@+1 {{result must hold one of i8, ui8, i16, ui16, not i32}}
  %y = qnn.quantize_blocks %x to(%s, %z) axis 1 block_size 4 : (tensor<2x8xf32>, tensor<f32>, tensor<i32>) -> tensor<2x8xi32>
  return
}

// -----

func.func @f(%x: tensor<8xi8>, %s: tensor<f32>, %z: tensor<i8>) {
  // expected-error@+1 {{axis 1 is out of range for shape (8,)}}
  %y = qnn.dequantize_blocks %x from(%s, %z) axis 1 block_size 4 : (tensor<8xi8>, tensor<f32>, tensor<i8>) -> tensor<8xf32>
  return
}

// -----

func.func @f(%x: tensor<2x8xi8>, %s: tensor<f32>, %z: tensor<i8>) {
  // expected-error@+1 {{result must hold f32, not f16}}
  %y = qnn.dequantize_blocks %x from(%s, %z) axis 1 block_size 4 : (tensor<2x8xi8>, tensor<f32>, tensor<i8>) -> tensor<2x8xf16>
  return
}

// -----

func.func @f(%x: tensor<2xi8>) {
  // expected-error@+1 {{input must hold f32, not i8}}
  %y, %s, %z = qnn.dynamic_quantize %x : (tensor<2xi8>) -> (tensor<2xui8>, tensor<f32>, tensor<ui8>)
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error@+1 {{the results must be tensor<2xui8>, tensor<f32>, tensor<ui8>}}
  %y, %s, %z = qnn.dynamic_quantize %x : (tensor<2xf32>) -> (tensor<2xi8>, tensor<f32>, tensor<i8>)
  return
}

// -----

func.func @f(%x: tensor<2xi8>, %code: tensor<i32>, %s: tensor<f32>, %z: tensor<i32>) {
  // expected-error@+1 {{input must hold f32, not i8}}
  %y = qnn.simulated_quantize %x as %code with(%s, %z) : (tensor<2xi8>, tensor<i32>, tensor<f32>, tensor<i32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>, %code: tensor<i32>, %s: tensor<f32>, %z: tensor<i32>) {
  // expected-error@+1 {{result must hold f32, not i8}}
  %y = qnn.simulated_quantize %x as %code with(%s, %z) : (tensor<2xf32>, tensor<i32>, tensor<f32>, tensor<i32>) -> tensor<2xi8>
  return
}

// -----

func.func @f(%x: tensor<2xf32>, %code: tensor<i64>, %s: tensor<f32>, %z: tensor<i32>) {
  // expected-error@+1 {{code must hold i32, not i64}}
  %y = qnn.simulated_quantize %x as %code with(%s, %z) : (tensor<2xf32>, tensor<i64>, tensor<f32>, tensor<i32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>, %code: tensor<2xi32>, %s: tensor<f32>, %z: tensor<i32>) {
  // expected-error@+1 {{code must be a scalar, not of shape (2,)}}
  %y = qnn.simulated_quantize %x as %code with(%s, %z) : (tensor<2xf32>, tensor<2xi32>, tensor<f32>, tensor<i32>) -> tensor<2xf32>
  return
}
