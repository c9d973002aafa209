// RUN: %diagnose

func.func @f(%x: tensor<5x32xf32>) {
  %w = arith.constant dense<33> : tensor<3x2x8xui8>
  %s = arith.constant dense<0.5> : tensor<3x2xf32>
  %z = arith.constant dense<8> : tensor<ui8>
  // expected-error@+1 {{bits must be one of (2, 4, 8), or 32 for floats, not 3}}
  %y = qnn.packed_dense %x, %w from(%s, %z) bits 3
    : (tensor<5x32xf32>, tensor<3x2x8xui8>, tensor<3x2xf32>, tensor<ui8>) -> tensor<5x3xf32>
  return
}

// -----

func.func @f(%x: tensor<5x32xf32>) {
  %w = arith.constant dense<33> : tensor<3x2x6xui8>
  %s = arith.constant dense<0.5> : tensor<3x2xf32>
  %z = arith.constant dense<8> : tensor<ui8>
  // expected-error@+1 {{a block must be whole words}}
  %y = qnn.packed_dense %x, %w from(%s, %z) bits 4
    : (tensor<5x32xf32>, tensor<3x2x6xui8>, tensor<3x2xf32>, tensor<ui8>) -> tensor<5x3xf32>
  return
}

// -----

func.func @f(%x: tensor<5x32xf32>) {
  %w = arith.constant dense<33> : tensor<3x2x8xui8>
  %s = arith.constant dense<0.5> : tensor<3xf32>
  %z = arith.constant dense<8> : tensor<ui8>
  // expected-error@+1 {{scale must be a scalar, or of shape (3, 2) for blocks of 16}}
  %y = qnn.packed_dense %x, %w from(%s, %z) bits 4
    : (tensor<5x32xf32>, tensor<3x2x8xui8>, tensor<3xf32>, tensor<ui8>) -> tensor<5x3xf32>
  return
}

// -----

func.func @f(%x: tensor<5x32xf32>) {
  %w = arith.constant dense<33> : tensor<3x2x8xui8>
  %s = arith.constant dense<0.5> : tensor<3x2xf32>
  %z = arith.constant dense<8> : tensor<2x3xui8>
  // expected-error@+1 {{zero_point must be a scalar, or of shape (3, 2)}}
  %y = qnn.packed_dense %x, %w from(%s, %z) bits 4
    : (tensor<5x32xf32>, tensor<3x2x8xui8>, tensor<3x2xf32>, tensor<2x3xui8>) -> tensor<5x3xf32>
  return
}

// -----

func.func @f(%x: tensor<5x30xf32>) {
  %w = arith.constant dense<33> : tensor<3x2x8xui8>
  %s = arith.constant dense<0.5> : tensor<3x2xf32>
  %z = arith.constant dense<8> : tensor<ui8>
  // expected-error@+1 {{input must end in an axis of size 32}}
  %y = qnn.packed_dense %x, %w from(%s, %z) bits 4
    : (tensor<5x30xf32>, tensor<3x2x8xui8>, tensor<3x2xf32>, tensor<ui8>) -> tensor<5x3xf32>
  return
}

// -----

func.func @f(%x: tensor<5x32xf32>, %sq: tensor<5x2xf32>) {
  %w = arith.constant dense<33> : tensor<3x2x8xui8>
  %s = arith.constant dense<0.5> : tensor<3x2xf32>
  %z = arith.constant dense<8> : tensor<ui8>
  // expected-error@+1 {{input must hold i8, not f32}}
  %y = qnn.packed_dense %x scale %sq, %w from(%s, %z) bits 4
    : (tensor<5x32xf32>, tensor<5x2xf32>, tensor<3x2x8xui8>, tensor<3x2xf32>, tensor<ui8>) -> tensor<5x3xf32>
  return
}

// -----

func.func @f(%x: tensor<5x32xi8>, %sq: tensor<5xf32>) {
  %w = arith.constant dense<33> : tensor<3x2x8xui8>
  %s = arith.constant dense<0.5> : tensor<3x2xf32>
  %z = arith.constant dense<8> : tensor<ui8>
  // expected-error@+1 {{input_scale must be a scalar, or of shape (5, 2)}}
  %y = qnn.packed_dense %x scale %sq, %w from(%s, %z) bits 4
    : (tensor<5x32xi8>, tensor<5xf32>, tensor<3x2x8xui8>, tensor<3x2xf32>, tensor<ui8>) -> tensor<5x3xf32>
  return
}

// -----

func.func @f(%x: tensor<5x32xf32>, %s: tensor<3x2xf32>) {
  %w = arith.constant dense<33> : tensor<3x2x8xui8>
  %z = arith.constant dense<8> : tensor<ui8>
  // expected-error@+1 {{must be constants}}
  %y = qnn.packed_dense %x, %w from(%s, %z) bits 4
    : (tensor<5x32xf32>, tensor<3x2x8xui8>, tensor<3x2xf32>, tensor<ui8>) -> tensor<5x3xf32>
  return
}

// -----

func.func @f(%x: tensor<5x32xf32>) {
  %w = arith.constant dense<33> : tensor<3x2x8xui8>
  %s = arith.constant dense<0.5> : tensor<3x2xf32>
  %levels = arith.constant dense<1.0> : tensor<8xf32>
  // expected-error@+1 {{4 bits need 16 levels, not shape (8,)}}
  %y = qnn.packed_dense %x, %w from(%s, %levels) bits 4
    : (tensor<5x32xf32>, tensor<3x2x8xui8>, tensor<3x2xf32>, tensor<8xf32>) -> tensor<5x3xf32>
  return
}

// -----

func.func @f(%x: tensor<5x32xi8>, %sq: tensor<5x2xf32>) {
  %w = arith.constant dense<33> : tensor<3x2x8xui8>
  %s = arith.constant dense<0.5> : tensor<3x2xf32>
  %levels = arith.constant dense<1.0> : tensor<16xf32>
  // expected-error@+1 {{that are floats need a float input}}
  %y = qnn.packed_dense %x scale %sq, %w from(%s, %levels) bits 4
    : (tensor<5x32xi8>, tensor<5x2xf32>, tensor<3x2x8xui8>, tensor<3x2xf32>, tensor<16xf32>) -> tensor<5x3xf32>
  return
}

// -----

func.func @f(%x: tensor<5x32xi8>, %sq: tensor<5x2xf32>) {
  %w = arith.constant dense<33> : tensor<3x2x8xui8>
  %s = arith.constant dense<0.5> : tensor<3x2xf32>
  %z = arith.constant dense<7.5> : tensor<3x2xf32>
  // expected-error@+1 {{that are floats need a float input}}
  %y = qnn.packed_dense %x scale %sq, %w from(%s, %z) bits 4
    : (tensor<5x32xi8>, tensor<5x2xf32>, tensor<3x2x8xui8>, tensor<3x2xf32>, tensor<3x2xf32>) -> tensor<5x3xf32>
  return
}

// -----

func.func @f(%x: tensor<5x2xf32>) {
  %w = arith.constant dense<33> : tensor<3x1x8xui8>
  %s = arith.constant dense<0.5> : tensor<f32>
  %z = arith.constant dense<8> : tensor<ui8>
  // expected-error@+1 {{float weights need one zero point of type ui8, which is 0}}
  %y = qnn.packed_dense %x, %w from(%s, %z) bits 32
    : (tensor<5x2xf32>, tensor<3x1x8xui8>, tensor<f32>, tensor<ui8>) -> tensor<5x3xf32>
  return
}
