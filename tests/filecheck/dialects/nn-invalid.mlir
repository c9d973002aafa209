// RUN: %diagnose

func.func @f(%x: tensor<?xf32>) {
  // expected-error@+1 {{sizes must be fixed, but tensor<?xf32> has a symbolic one}}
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

func.func @f(%x: tensor<2xf64>) {
  // expected-error@+1 {{tensor<2xf64> must hold one of}}
  %y = nn.add %x, %x : (tensor<2xf64>, tensor<2xf64>) -> tensor<2xf64>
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
  // expected-error@+1 {{input must hold one of}}
  %y = nn.cast %x : (tensor<2xf32>) -> tensor<2xi8>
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
