// RUN: %diagnose

func.func @f(%x: tensor<3xf32>, %m: tensor<i32>, %s: tensor<i32>, %z: tensor<i8>) {
  // expected-error@+1 {{input must hold one of i8, ui8, i16, ui16, i32, i64, not f32}}
  %y = qnn.rescale %x by(%m, %s) to %z rounding "twice" : (tensor<3xf32>, tensor<i32>, tensor<i32>, tensor<i8>) -> tensor<3xi8>
  return
}

// -----

func.func @f(%x: tensor<3xi32>, %m: tensor<f32>, %s: tensor<i32>, %z: tensor<i8>) {
  // expected-error@+1 {{multiplier must hold i32, not f32}}
  %y = qnn.rescale %x by(%m, %s) to %z rounding "twice" : (tensor<3xi32>, tensor<f32>, tensor<i32>, tensor<i8>) -> tensor<3xi8>
  return
}

// -----

func.func @f(%x: tensor<3xi32>, %m: tensor<i32>, %s: tensor<i8>, %z: tensor<i8>) {
  // expected-error@+1 {{shift must hold i32, not i8}}
  %y = qnn.rescale %x by(%m, %s) to %z rounding "twice" : (tensor<3xi32>, tensor<i32>, tensor<i8>, tensor<i8>) -> tensor<3xi8>
  return
}

// -----

func.func @f(%x: tensor<3xi32>, %m: tensor<i32>, %s: tensor<i32>, %z: tensor<ui8>) {
  // expected-error@+1 {{zero_point must hold i8, not ui8}}
  %y = qnn.rescale %x by(%m, %s) to %z rounding "twice" : (tensor<3xi32>, tensor<i32>, tensor<i32>, tensor<ui8>) -> tensor<3xi8>
  return
}

// -----

func.func @f(%x: tensor<3xi32>, %m: tensor<i32>, %s: tensor<i32>, %z: tensor<i64>) {
  // expected-error@+1 {{result must hold one of i8, ui8, i16, ui16, i32, not i64}}
  %y = qnn.rescale %x by(%m, %s) to %z rounding "twice" : (tensor<3xi32>, tensor<i32>, tensor<i32>, tensor<i64>) -> tensor<3xi64>
  return
}

// -----

func.func @f(%x: tensor<3xi32>, %m: tensor<i32>, %s: tensor<i32>, %z: tensor<i8>, %b: tensor<f32>) {
  // expected-error@+1 {{bias must hold one of i32, i64, not f32}}
  %y = qnn.rescale %x by(%m, %s) to %z bias %b rounding "twice" : (tensor<3xi32>, tensor<i32>, tensor<i32>, tensor<i8>, tensor<f32>) -> tensor<3xi8>
  return
}

// -----

func.func @f(%x: tensor<3xi32>, %m: tensor<i32>, %s: tensor<i32>, %z: tensor<i8>) {
  // expected-error@+1 {{rounding must be one of ('upward', 'to_nearest', 'twice'), not 'half_even'}}
  %y = qnn.rescale %x by(%m, %s) to %z rounding "half_even" : (tensor<3xi32>, tensor<i32>, tensor<i32>, tensor<i8>) -> tensor<3xi8>
  return
}

// -----

func.func @f(%x: tensor<3xi32>, %m: tensor<2xi32>, %s: tensor<i32>, %z: tensor<i8>) {
  // expected-error@+1 {{shapes (3,) and (2,) do not broadcast}}
  %y = qnn.rescale %x by(%m, %s) to %z rounding "twice" : (tensor<3xi32>, tensor<2xi32>, tensor<i32>, tensor<i8>) -> tensor<3xi8>
  return
}

// -----

func.func @f(%x: tensor<3xi32>, %m: tensor<i32>, %z: tensor<i8>) {
  %s = arith.constant dense<64> : tensor<i32>
  // expected-error@+1 {{shifts must be from 0 to 63, not from 64 to 64}}
  %y = qnn.rescale %x by(%m, %s) to %z rounding "twice" : (tensor<3xi32>, tensor<i32>, tensor<i32>, tensor<i8>) -> tensor<3xi8>
  return
}

// -----

func.func @f(%x: tensor<1x1x2x2xi32>) {
  // expected-error@+1 {{input must hold one of i8, ui8, i16, ui16, not i32}}
  %y = qnn.mean_pool2d %x kernel [2, 2] : (tensor<1x1x2x2xi32>) -> tensor<1x1x1x1xi32>
  return
}
