// RUN: %diagnose

func.func @f(%x: tensor<4xf32>) {
  // expected-error@+1 {{axis 1 is out of range}}
  %y = nn.cumulative_sum %x over 1 : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%x: tensor<4xi1>) {
  // expected-error@+1 {{input must hold one of}}
  %y = nn.cumulative_sum %x over 0 : (tensor<4xi1>) -> tensor<4xi1>
  return
}

// -----

func.func @f(%x: tensor<4x1xf32>, %i: tensor<4xi32>) {
  // expected-error@+1 {{must be one of set, add, mul, max, min, not "sub"}}
  %y = nn.scatter %x[%i] "sub" %x : (tensor<4x1xf32>, tensor<4xi32>, tensor<4x1xf32>) -> tensor<4x1xf32>
  return
}

// -----

func.func @f(%x: tensor<4x1xf32>, %i: tensor<3xi32>) {
  // expected-error@+1 {{updates must have shape (3, 1), not (4, 1)}}
  %y = nn.scatter %x[%i] "set" %x : (tensor<4x1xf32>, tensor<3xi32>, tensor<4x1xf32>) -> tensor<4x1xf32>
  return
}

// -----

func.func @f(%x: tensor<4x1xf32>, %i: tensor<4xi64>) {
  // expected-error@+1 {{indices must hold i32, not i64}}
  %y = nn.scatter %x[%i] "set" %x : (tensor<4x1xf32>, tensor<4xi64>, tensor<4x1xf32>) -> tensor<4x1xf32>
  return
}

// -----

func.func @f() {
  // expected-error@+1 {{result must hold f32, not i32}}
  %y = nn.random seed 0 : tensor<4xi32>
  return
}
