// RUN: %diagnose

func.func @f(%q: tensor<1x4x3x8xf32>, %k: tensor<1x2x9x4xf32>, %v: tensor<1x2x9x8xf32>, %n: tensor<3xi32>, %s: tensor<4xf32>) {
  // expected-error@+1 {{axis 3 of keys must have size 8, not 4}}
  %y = nn.attention %q, %k, %v from %n to %n sink %s scale 0.5
    : (tensor<1x4x3x8xf32>, tensor<1x2x9x4xf32>, tensor<1x2x9x8xf32>, tensor<3xi32>, tensor<3xi32>, tensor<4xf32>) -> tensor<1x4x3x8xf32>
  return
}

// -----

func.func @f(%q: tensor<1x4x3x8xf32>, %k: tensor<1x2x9x8xf32>, %v: tensor<1x2x7x8xf32>, %n: tensor<3xi32>, %s: tensor<4xf32>) {
  // expected-error@+1 {{axis 2 of values must have size 9, not 7}}
  %y = nn.attention %q, %k, %v from %n to %n sink %s scale 0.5
    : (tensor<1x4x3x8xf32>, tensor<1x2x9x8xf32>, tensor<1x2x7x8xf32>, tensor<3xi32>, tensor<3xi32>, tensor<4xf32>) -> tensor<1x4x3x8xf32>
  return
}

// -----

func.func @f(%q: tensor<1x4x3x8xf32>, %k: tensor<1x3x9x8xf32>, %v: tensor<1x3x9x8xf32>, %n: tensor<3xi32>, %s: tensor<4xf32>) {
  // expected-error@+1 {{4 heads cannot share 3 of keys}}
  %y = nn.attention %q, %k, %v from %n to %n sink %s scale 0.5
    : (tensor<1x4x3x8xf32>, tensor<1x3x9x8xf32>, tensor<1x3x9x8xf32>, tensor<3xi32>, tensor<3xi32>, tensor<4xf32>) -> tensor<1x4x3x8xf32>
  return
}

// -----

func.func @f(%q: tensor<1x4x3x8xf32>, %k: tensor<1x2x9x8xf32>, %v: tensor<1x2x9x8xf32>, %n: tensor<3xi64>, %s: tensor<4xf32>) {
  // expected-error@+1 {{first must hold i32, not i64}}
  %y = nn.attention %q, %k, %v from %n to %n sink %s scale 0.5
    : (tensor<1x4x3x8xf32>, tensor<1x2x9x8xf32>, tensor<1x2x9x8xf32>, tensor<3xi64>, tensor<3xi64>, tensor<4xf32>) -> tensor<1x4x3x8xf32>
  return
}

// -----

func.func @f(%q: tensor<1x4x3x8xf32>, %k: tensor<1x2x9x8xf32>, %v: tensor<1x2x9x8xf32>, %n: tensor<3xi32>, %s: tensor<4x4xf32>) {
  // expected-error@+1 {{sink of shape (4, 4) must broadcast to (4,)}}
  %y = nn.attention %q, %k, %v from %n to %n sink %s scale 0.5
    : (tensor<1x4x3x8xf32>, tensor<1x2x9x8xf32>, tensor<1x2x9x8xf32>, tensor<3xi32>, tensor<3xi32>, tensor<4x4xf32>) -> tensor<1x4x3x8xf32>
  return
}

// -----

func.func @f(%past: tensor<1x3x5x8xf32>, %new: tensor<1x2x3x8xf32>, %n: tensor<i32>) {
  // expected-error@+1 {{axis 1 of past must have size 2, not 3}}
  %y = nn.append %past, %new at %n to [1, 2, 9, 8]
    : (tensor<1x3x5x8xf32>, tensor<1x2x3x8xf32>, tensor<i32>) -> tensor<1x2x9x8xf32>
  return
}
