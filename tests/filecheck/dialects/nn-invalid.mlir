// RUN: %diagnose

func.func @f(%x: tensor<?xf32>) {
  // expected-error@+1 {{tensor<?xf32> must say what each ? stands for}}
  %y = nn.add %x, %x : (tensor<?xf32>, tensor<?xf32>) -> tensor<?xf32>
  return
}

// -----

func.func @f(%x: tensor<2x0x1xf32>) {
  // expected-error@+1 {{sizes must be positive, not (2, 0, 1)}}
  %y = nn.add %x, %x : (tensor<2x0x1xf32>, tensor<2x0x1xf32>) -> tensor<2x0x1xf32>
  return
}

// -----

func.func @f(%x: tensor<65536x65536xf32>) {
  // expected-error@+1 {{has more than 2147483647 elements}}
  %y = nn.add %x, %x : (tensor<65536x65536xf32>, tensor<65536x65536xf32>) -> tensor<65536x65536xf32>
  return
}

// -----

func.func @f(%x: tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xi8>) {
  // expected-error@+1 {{a tensor has at most 32 axes, not 33}}
  %y = nn.reshape %x to [1] : (tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xi8>) -> tensor<1xi8>
  return
}

// -----

func.func @f(%x: tensor<2xf16>) {
  // expected-error@+1 {{lhs must hold one of i8, ui8, i16, ui16, i32, i64, ui32, ui64, f32, f64, not f16}}
  %y = nn.add %x, %x : (tensor<2xf16>, tensor<2xf16>) -> tensor<2xf16>
  return
}

// -----

func.func @f(%x: tensor<2xi7>) {
  // expected-error@+1 {{element type i7 is not one of}}
  %y = nn.add %x, %x : (tensor<2xi7>, tensor<2xi7>) -> tensor<2xi7>
  return
}

// -----

func.func @f(%a: tensor<2xf32>, %b: tensor<2xi8>) {
  // expected-error@+1 {{rhs must hold f32, not i8}}
  %y = nn.mul %a, %b : (tensor<2xf32>, tensor<2xi8>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%a: tensor<2xi8>) {
  // expected-error@+1 {{result must hold i8, not ui8}}
  %y = nn.maximum %a, %a : (tensor<2xi8>, tensor<2xi8>) -> tensor<2xui8>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %b: tensor<2xf32>) {
  // expected-error@+1 {{bias must be a vector of 3 along axis 1 of (2, 3), not (2,)}}
  %y = nn.bias_add %x, %b axis 1 : (tensor<2x3xf32>, tensor<2xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>, %b: tensor<3xi32>) {
  // expected-error@+1 {{bias must hold f32, not i32}}
  %y = nn.bias_add %x, %b axis 1 : (tensor<2x3xf32>, tensor<3xi32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error@+1 {{the result must have shape (2,), not (1, 2)}}
  %y = nn.cast %x : (tensor<2xf32>) -> tensor<1x2xi8>
  return
}

// -----

func.func @f(%x: tensor<2x8xi8>, %w: tensor<3x8xf32>) {
  // expected-error@+1 {{input must hold f32, not i8}}
  %y = nn.dense %x, %w : (tensor<2x8xi8>, tensor<3x8xf32>) -> tensor<2x3xf32>
  return
}

// -----

func.func @f(%x: tensor<4x4xf32>) {
  // expected-error@+1 {{input must have rank 4 (NCHW), not shape (4, 4)}}
  %y = nn.max_pool2d %x kernel [2, 2] : (tensor<4x4xf32>) -> tensor<3x3xf32>
  return
}

// -----

func.func @f(%x: tensor<1x1x4x4xf32>) {
  // expected-error@+1 {{kernel must be 2 positive integers, not [0, 2]}}
  %y = nn.max_pool2d %x kernel [0, 2] : (tensor<1x1x4x4xf32>) -> tensor<1x1x3x3xf32>
  return
}

// -----

func.func @f(%x: tensor<1x1x4x4xf32>) {
  // expected-error@+1 {{padding [2, 0, 0, 0] must be less than the window's span [2, 2]}}
  %y = nn.max_pool2d %x kernel [2, 2] padding [2, 0, 0, 0] : (tensor<1x1x4x4xf32>) -> tensor<1x1x5x3xf32>
  return
}

// -----

func.func @f(%x: tensor<1x1x4x4xi8>) {
  // expected-error@+1 {{input must hold f32, not i8}}
  %y = nn.avg_pool2d %x kernel [2, 2] : (tensor<1x1x4x4xi8>) -> tensor<1x1x3x3xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error@+1 {{shape (2, 3) has 6 elements, and cannot become (4,)}}
  %y = nn.reshape %x to [4] : (tensor<2x3xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error@+1 {{[0, 0] is not a permutation of the axes of shape (2, 3)}}
  %y = nn.transpose %x by [0, 0] : (tensor<2x3xf32>) -> tensor<2x2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xi32>) {
  // expected-error@+1 {{lhs must hold f32, not i32}}
  %y = nn.power %x, %x : (tensor<2xi32>, tensor<2xi32>) -> tensor<2xi32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error@+1 {{result must hold i1, not f32}}
  %y = nn.equal %x, %x : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xi1>) {
  // expected-error@+1 {{f32, f64, not i1}}
  %y = nn.less %x, %x : (tensor<2xi1>, tensor<2xi1>) -> tensor<2xi1>
  return
}

// -----

func.func @f(%c: tensor<2xi8>, %x: tensor<2xf32>) {
  // expected-error@+1 {{condition must hold i1, not i8}}
  %y = nn.select %c, %x, %x : (tensor<2xi8>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%c: tensor<2xi1>, %a: tensor<2xf32>, %b: tensor<2xi8>) {
  // expected-error@+1 {{otherwise must hold f32, not i8}}
  %y = nn.select %c, %a, %b : (tensor<2xi1>, tensor<2xf32>, tensor<2xi8>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%c: tensor<2xi1>, %x: tensor<2xf32>) {
  // expected-error@+1 {{result must hold f32, not i8}}
  %y = nn.select %c, %x, %x : (tensor<2xi1>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xi8>
  return
}

// -----

func.func @f(%c: tensor<3xi1>, %x: tensor<2xf32>) {
  // expected-error@+1 {{shapes (3,) and (2,) do not broadcast}}
  %y = nn.select %c, %x, %x : (tensor<3xi1>, tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf16>) {
  // expected-error@+1 {{f32, f64, not f16}}
  %y = nn.bias_add %x, %x axis 0 : (tensor<2xf16>, tensor<2xf16>) -> tensor<2xf16>
  return
}

// -----

func.func @f(%x: tensor<2xi8>) {
  // expected-error@+1 {{input must hold f32, not i8}}
  %y = nn.exp %x : (tensor<2xi8>) -> tensor<2xi8>
  return
}

// -----

func.func @f(%x: tensor<2xi8>) {
  // expected-error@+1 {{result must hold i8, not ui8}}
  %y = nn.abs %x : (tensor<2xi8>) -> tensor<2xui8>
  return
}

// -----

func.func @f(%x: tensor<1x1x4x4xi1>) {
  // expected-error@+1 {{f32, f64, not i1}}
  %y = nn.max_pool2d %x kernel [1, 1] : (tensor<1x1x4x4xi1>) -> tensor<1x1x4x4xi1>
  return
}

// -----

func.func @f(%x: tensor<4x5x5xf32>, %w: tensor<4x3x3x3xf32>) {
  // expected-error@+1 {{input must have rank 4 (NCHW), not shape (4, 5, 5)}}
  %y = nn.conv2d_transpose %x, %w : (tensor<4x5x5xf32>, tensor<4x3x3x3xf32>) -> tensor<1x3x7x7xf32>
  return
}

// -----

func.func @f(%x: tensor<1x4x5x5xf32>, %w: tensor<4x3x3xf32>) {
  // expected-error@+1 {{weights must have rank 4 (IOHW), not shape (4, 3, 3)}}
  %y = nn.conv2d_transpose %x, %w : (tensor<1x4x5x5xf32>, tensor<4x3x3xf32>) -> tensor<1x3x7x7xf32>
  return
}

// -----

func.func @f(%x: tensor<1x4x5x5xf32>, %w: tensor<3x4x3x3xf32>) {
  // expected-error@+1 {{input (1, 4, 5, 5) has 4 and weights (3, 4, 3, 3) have 3}}
  %y = nn.conv2d_transpose %x, %w : (tensor<1x4x5x5xf32>, tensor<3x4x3x3xf32>) -> tensor<1x3x7x7xf32>
  return
}

// -----

func.func @f(%x: tensor<1x4x5x5xf32>, %w: tensor<4x3x3x3xf32>) {
  // expected-error@+1 {{groups must be a positive divisor of the 4 input channels, not 3}}
  %y = nn.conv2d_transpose %x, %w groups 3 : (tensor<1x4x5x5xf32>, tensor<4x3x3x3xf32>) -> tensor<1x3x7x7xf32>
  return
}

// -----

func.func @f(%x: tensor<1x4x5x5xf32>, %w: tensor<4x3x3x3xf32>) {
  // expected-error@+1 {{output_padding must be 2 non-negative integers, not [0, -1]}}
  %y = nn.conv2d_transpose %x, %w output_padding [0, -1] : (tensor<1x4x5x5xf32>, tensor<4x3x3x3xf32>) -> tensor<1x3x7x7xf32>
  return
}

// -----

func.func @f(%x: tensor<1x4x5x5xf32>, %w: tensor<4x3x3x3xf32>) {
  // expected-error@+1 {{strides must be 2 positive integers, not [2]}}
  %y = nn.conv2d_transpose %x, %w strides [2] : (tensor<1x4x5x5xf32>, tensor<4x3x3x3xf32>) -> tensor<1x3x7x7xf32>
  return
}

// -----

func.func @f(%x: tensor<1x4x5x5xf32>, %w: tensor<4x3x3x3xf32>) {
  // expected-error@+1 {{the result must have shape (1, 3, 0, 7), not (1, 3, 7, 7)}}
  %y = nn.conv2d_transpose %x, %w padding [4, 0, 3, 0] : (tensor<1x4x5x5xf32>, tensor<4x3x3x3xf32>) -> tensor<1x3x7x7xf32>
  return
}

// -----

func.func @f(%x: tensor<2xi32>) {
  // expected-error@+1 {{input must hold f32, not i32}}
  %y = nn.reduce_mean %x over [0] : (tensor<2xi32>) -> tensor<1xi32>
  return
}

// -----

func.func @f(%x: tensor<2xi1>) {
  // expected-error@+1 {{f32, f64, not i1}}
  %y = nn.reduce_sum %x over [0] : (tensor<2xi1>) -> tensor<1xi1>
  return
}

// -----

func.func @f(%x: tensor<2xi8>) {
  // expected-error@+1 {{result must hold i8, not i32}}
  %y = nn.reduce_sum %x over [0] : (tensor<2xi8>) -> tensor<1xi32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error@+1 {{axes [1, -1] repeat one}}
  %y = nn.reduce_max %x over [1, -1] : (tensor<2x3xf32>) -> tensor<2x1xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xf32>) {
  // expected-error@+1 {{axis 2 is out of range for shape (2, 3)}}
  %y = nn.reduce_min %x over [2] : (tensor<2x3xf32>) -> tensor<2x1xf32>
  return
}

// -----

func.func @f(%x: tensor<2xi1>) {
  // expected-error@+1 {{f32, f64, not i1}}
  %y = nn.argmax %x over 0 : (tensor<2xi1>) -> tensor<1xi64>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error@+1 {{result must hold i64, not i32}}
  %y = nn.argmax %x over 0 : (tensor<2xf32>) -> tensor<1xi32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error@+1 {{axis -2 is out of range for shape (2,)}}
  %y = nn.argmin %x over -2 : (tensor<2xf32>) -> tensor<1xi64>
  return
}

// -----

func.func @f(%x: tensor<2xi8>) {
  // expected-error@+1 {{input must hold f32, not i8}}
  %y = nn.softmax %x over 0 : (tensor<2xi8>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error@+1 {{result must hold f32, not i8}}
  %y = nn.softmax %x over 0 : (tensor<2xf32>) -> tensor<2xi8>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error@+1 {{axis 1 is out of range for shape (2,)}}
  %y = nn.softmax %x over 1 : (tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xi8>) {
  // expected-error@+1 {{shape (2, 3) does not broadcast to (1, 3)}}
  %y = nn.broadcast %x to [1, 3] : (tensor<2x3xi8>) -> tensor<1x3xi8>
  return
}

// -----

func.func @f(%x: tensor<1xi8>) {
  // expected-error@+1 {{result must hold i8, not f32}}
  %y = nn.broadcast %x to [2] : (tensor<1xi8>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2x3xi8>) {
  // expected-error@+1 {{starts, sizes and steps must each have one entry for each axis of (2, 3)}}
  %y = nn.slice %x starts [0] sizes [1] steps [1] : (tensor<2x3xi8>) -> tensor<1x3xi8>
  return
}

// -----

func.func @f(%x: tensor<4xi8>) {
  // expected-error@+1 {{steps must not be 0, but are [0]}}
  %y = nn.slice %x starts [0] sizes [2] steps [0] : (tensor<4xi8>) -> tensor<2xi8>
  return
}

// -----

func.func @f(%x: tensor<4xi8>) {
  // expected-error@+1 {{range(1, 7, 3) is empty, or leaves axis 0 of (4,)}}
  %y = nn.slice %x starts [1] sizes [2] steps [3] : (tensor<4xi8>) -> tensor<2xi8>
  return
}

// -----

func.func @f(%x: tensor<4xi8>) {
  // expected-error@+1 {{range(1, -2, -1) is empty, or leaves axis 0 of (4,)}}
  %y = nn.slice %x starts [1] sizes [3] steps [-1] : (tensor<4xi8>) -> tensor<3xi8>
  return
}

// -----

func.func @f(%x: tensor<4xi8>) {
  // expected-error@+1 {{range(1, 1) is empty, or leaves axis 0 of (4,)}}
  %y = nn.slice %x starts [1] sizes [0] steps [1] : (tensor<4xi8>) -> tensor<1xi8>
  return
}

// -----

func.func @f(%x: tensor<4xi8>) {
  // expected-error@+1 {{result must hold i8, not f32}}
  %y = nn.slice %x starts [0] sizes [1] steps [1] : (tensor<4xi8>) -> tensor<1xf32>
  return
}

// -----

func.func @f(%x: tensor<2xi8>, %v: tensor<f32>) {
  // expected-error@+1 {{value must hold i8, not f32}}
  %y = nn.pad %x with %v low [1] high [1] : (tensor<2xi8>, tensor<f32>) -> tensor<4xi8>
  return
}

// -----

func.func @f(%x: tensor<2xi8>, %v: tensor<i8>) {
  // expected-error@+1 {{result must hold i8, not f32}}
  %y = nn.pad %x with %v low [1] high [1] : (tensor<2xi8>, tensor<i8>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<2xi8>) {
  // expected-error@+1 {{value must be a scalar, not of shape (2,)}}
  %y = nn.pad %x with %x low [1] high [1] : (tensor<2xi8>, tensor<2xi8>) -> tensor<4xi8>
  return
}

// -----

func.func @f(%x: tensor<2xi8>, %v: tensor<i8>) {
  // expected-error@+1 {{low [-1] and high [1] must each have one non-negative entry for each axis of (2,)}}
  %y = nn.pad %x with %v low [-1] high [1] : (tensor<2xi8>, tensor<i8>) -> tensor<2xi8>
  return
}

// -----

func.func @f(%x: tensor<2xi8>, %v: tensor<i8>) {
  // expected-error@+1 {{low [1] and high [1, 1] must each have one non-negative entry for each axis of (2,)}}
  %y = nn.pad %x with %v low [1] high [1, 1] : (tensor<2xi8>, tensor<i8>) -> tensor<4xi8>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  // expected-error@+1 {{indices must hold one of i8, ui8, i16, ui16, i32, i64, not f32}}
  %y = nn.gather %x[%x] axis 0 : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>, %i: tensor<3xi32>) {
  // expected-error@+1 {{result must hold f32, not i32}}
  %y = nn.gather %x[%i] axis 0 : (tensor<2xf32>, tensor<3xi32>) -> tensor<3xi32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>, %i: tensor<3xi32>) {
  // expected-error@+1 {{axis 1 is out of range for shape (2,)}}
  %y = nn.gather %x[%i] axis 1 : (tensor<2xf32>, tensor<3xi32>) -> tensor<3xf32>
  return
}

// -----

func.func @f(%x: tensor<2xf32>) {
  %i = arith.constant dense<[-2, 2]> : tensor<2xi32>
  // expected-error@+1 {{indices from -2 to 2 leave axis 0 of (2,)}}
  %y = nn.gather %x[%i] axis 0 : (tensor<2xf32>, tensor<2xi32>) -> tensor<2xf32>
  return
}

// -----

func.func @f() {
  // expected-error@+1 {{there must be at least one input}}
  %y = nn.concatenate() axis 0 : () -> tensor<2xf32>
  return
}

// -----

func.func @f(%a: tensor<2xi8>, %b: tensor<2xui8>) {
  // expected-error@+1 {{each input must hold i8, not ui8}}
  %y = nn.concatenate(%a, %b) axis 0 : (tensor<2xi8>, tensor<2xui8>) -> tensor<4xi8>
  return
}

// -----

func.func @f(%a: tensor<2x3xi8>, %b: tensor<1x4xi8>) {
  // expected-error@+1 {{shapes (2, 3) and (1, 4) may differ only along axis 0}}
  %y = nn.concatenate(%a, %b) axis 0 : (tensor<2x3xi8>, tensor<1x4xi8>) -> tensor<3x3xi8>
  return
}

// -----

func.func @f(%a: tensor<2x3xi8>, %b: tensor<2xi8>) {
  // expected-error@+1 {{shapes (2, 3) and (2,) may differ only along axis 1}}
  %y = nn.concatenate(%a, %b) axis 1 : (tensor<2x3xi8>, tensor<2xi8>) -> tensor<2x4xi8>
  return
}

// -----

func.func @f(%x: tensor<1x1x2x2xi8>) {
  // expected-error@+1 {{period [2, 2] must be 2 integers whose product is 2}}
  %y = nn.interleave(%x, %x) period [2, 2] : (tensor<1x1x2x2xi8>, tensor<1x1x2x2xi8>) -> tensor<1x1x4x4xi8>
  return
}

// -----

func.func @f(%x: tensor<2x2xi8>) {
  // expected-error@+1 {{each input must have rank 4 (NCHW), not shape (2, 2)}}
  %y = nn.interleave(%x, %x) period [1, 2] : (tensor<2x2xi8>, tensor<2x2xi8>) -> tensor<2x4xi8>
  return
}

// -----

func.func @f(%x: tensor<1x1x2x2xi8>) {
  // expected-error@+1 {{each input must hold i32, not i8}}
  %y = nn.interleave(%x, %x) period [1, 2] : (tensor<1x1x2x2xi8>, tensor<1x1x2x2xi8>) -> tensor<1x1x2x4xi32>
  return
}

// -----

func.func @f(%a: tensor<1x1x2x2xi8>, %b: tensor<1x1x2x3xi8>) {
  // expected-error@+1 {{input 0 must have shape (1, 1, 2, 3)}}
  %y = nn.interleave(%a, %b) period [1, 2] : (tensor<1x1x2x2xi8>, tensor<1x1x2x3xi8>) -> tensor<1x1x2x5xi8>
  return
}

// -----

func.func @f(%n: tensor<i32>) {
  // expected-error@+1 {{value must hold}}
  nn.decide_size "n" = %n : tensor<i32>
  return
}

// -----

func.func @f(%n: tensor<1xi64>) {
  // expected-error@+1 {{value must have rank 0}}
  nn.decide_size "n" = %n : tensor<1xi64>
  return
}

// -----

func.func @f(%n: tensor<i64>) {
  // expected-error@+1 {{'m ** 2' is not a size}}
  nn.decide_size "n" = %n at_most "m ** 2" : tensor<i64>
  return
}

// -----

func.func @f() {
  // expected-error@+1 {{is not a size}}
  nn.require "n is odd"
  return
}

// -----

func.func @f(%flag: tensor<ui8>, %x: tensor<4xf32>) {
  // expected-error@+1 {{flag must hold}}
  %y = nn.if %flag : (tensor<ui8>) -> tensor<4xf32> {
    nn.yield %x : tensor<4xf32>
  } else {
    nn.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @f(%flag: tensor<1xi1>, %x: tensor<4xf32>) {
  // expected-error@+1 {{flag must have rank 0}}
  %y = nn.if %flag : (tensor<1xi1>) -> tensor<4xf32> {
    nn.yield %x : tensor<4xf32>
  } else {
    nn.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @f(%flag: tensor<i1>, %x: tensor<4xf32>) {
  // expected-error@+1 {{expected 1 values, not 0}}
  %y = nn.if %flag : (tensor<i1>) -> tensor<4xf32> {
    nn.yield %x : tensor<4xf32>
  } else {
    nn.yield
  }
  return
}

// -----

func.func @f(%flag: tensor<i1>, %x: tensor<4xf32>, %z: tensor<7xf32>) {
  // expected-error@+1 {{tensor<7xf32> cannot stand for tensor<4xf32>}}
  %y = nn.if %flag : (tensor<i1>) -> tensor<4xf32> {
    nn.yield %x : tensor<4xf32>
  } else {
    nn.yield %z : tensor<7xf32>
  }
  return
}

// -----

func.func @f(%flag: tensor<i1>, %x: tensor<4xf32>) {
  // expected-error@+1 {{each of binds ['n'] must be the size of an axis}}
  %y = nn.if %flag binds ["n"] : (tensor<i1>) -> tensor<4xf32> {
    nn.yield %x : tensor<4xf32>
  } else {
    nn.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @f(%flag: tensor<i1>, %x: tensor<4xf32>) {
  // expected-error@+1 {{a branch takes no arguments}}
  %y = nn.if %flag : (tensor<i1>) -> tensor<4xf32> {
  ^then(%z: tensor<4xf32>):
    nn.yield %x : tensor<4xf32>
  } else {
    nn.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error@+1 {{it must be in an nn.if or an nn.loop}}
  nn.yield %x : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error@+1 {{its index starts at 0, so must end in _or_0}}
  %y = nn.loop "i" below "3" (%x) : (tensor<4xf32>) -> tensor<4xf32> {
  ^body(%v: tensor<4xf32>):
    nn.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error@+1 {{it needs a count or a condition}}
  %y = nn.loop "i_or_0" (%x) : (tensor<4xf32>) -> tensor<4xf32> {
  ^body(%v: tensor<4xf32>):
    nn.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @f() {
  // expected-error@+1 {{a conditional loop must carry its condition}}
  nn.loop "i_or_0" while () : () -> () {
    nn.yield
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error@+1 {{the first value that it carries must hold}}
  %y = nn.loop "i_or_0" while (%x) : (tensor<4xf32>) -> tensor<4xf32> {
  ^body(%v: tensor<4xf32>):
    nn.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %z: tensor<7xf32>) {
  // expected-error@+1 {{tensor<7xf32> cannot stand for tensor<4xf32>}}
  %y = nn.loop "i_or_0" below "3" (%x) : (tensor<4xf32>) -> tensor<4xf32> {
  ^body(%v: tensor<4xf32>):
    nn.yield %z : tensor<7xf32>
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error@+1 {{the results must be tensor<3x4xf32>}}
  %y = nn.loop "i_or_0" below "3" () : () -> tensor<2x4xf32> {
    nn.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error@+1 {{a row must have the same shape in each step}}
  %y:2 = nn.loop "i_or_0" below "3" (%x) binds ["n"]
    : (tensor<4xf32>) -> (tensor<?xf32, ["n"]>, tensor<3x?xf32, ["n"]>) {
  ^body(%v: tensor<?xf32, ["n"]>):
    nn.yield %v, %v : tensor<?xf32, ["n"]>, tensor<?xf32, ["n"]>
  }
  return
}
