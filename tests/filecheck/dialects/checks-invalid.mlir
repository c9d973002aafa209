// RUN: %diagnose

func.func @f(%i: tensor<4xf32>) {
  %zero = arith.constant dense<0> : tensor<i64>
  // expected-error@+1 {{indices must hold one of}}
  %j = nn.check_indices %i from %zero to %zero : (tensor<4xf32>, tensor<i64>, tensor<i64>) -> tensor<4xf32>
  return
}

// -----

func.func @f(%i: tensor<4xi32>, %last: tensor<i64>) {
  %zero = arith.constant dense<0> : tensor<i64>
  // expected-error@+1 {{last must be a constant or an nn.sizes}}
  %j = nn.check_indices %i from %zero to %last : (tensor<4xi32>, tensor<i64>, tensor<i64>) -> tensor<4xi32>
  return
}

// -----

func.func @f(%i: tensor<4xi32>) {
  %zeros = arith.constant dense<0> : tensor<2xi64>
  // expected-error@+1 {{first must have rank 0}}
  %j = nn.check_indices %i from %zeros to %zeros : (tensor<4xi32>, tensor<2xi64>, tensor<2xi64>) -> tensor<4xi32>
  return
}

// -----

func.func @f(%i: tensor<4xi32>) {
  %one = arith.constant dense<1> : tensor<i64>
  // expected-error@+1 {{the range must include 0}}
  %j = nn.check_indices %i from %one to %one : (tensor<4xi32>, tensor<i64>, tensor<i64>) -> tensor<4xi32>
  return
}
