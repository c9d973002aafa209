// RUN: %diagnose

func.func @f(%x: tensor<4xf32>) {
  // expected-error@+1 {{k must be from 1 to 4, not 5}}
  %y = nn.top_k 5 of %x over 0 : (tensor<4xf32>) -> tensor<5xi64>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error@+1 {{axis 1 is out of range}}
  %y = nn.top_k 2 of %x over 1 : (tensor<4xf32>) -> tensor<2xi64>
  return
}

// -----

func.func @f(%x: tensor<4xi1>) {
  // expected-error@+1 {{input must hold one of}}
  %y = nn.top_k 2 of %x over 0 : (tensor<4xi1>) -> tensor<2xi64>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error@+1 {{result must hold i64, not f32}}
  %y = nn.top_k 2 of %x over 0 : (tensor<4xf32>) -> tensor<2xf32>
  return
}

// -----

func.func @f(%b: tensor<1x8x4xf32>, %s: tensor<1x3x9xf32>, %n: tensor<i64>, %t: tensor<f32>) {
  // expected-error@+1 {{boxes must have shape (1, 9, 4), not (1, 8, 4)}}
  %rows, %count = nn.non_max_suppression %b by %s overlap %t limit %n capacity 4
    : (tensor<1x8x4xf32>, tensor<1x3x9xf32>, tensor<i64>, tensor<f32>)
    -> (tensor<12x3xi64>, tensor<i64>)
  return
}

// -----

func.func @f(%b: tensor<1x9x4xf32>, %s: tensor<3x9xf32>, %n: tensor<i64>, %t: tensor<f32>) {
  // expected-error@+1 {{scores must have rank 3}}
  %rows, %count = nn.non_max_suppression %b by %s overlap %t limit %n capacity 4
    : (tensor<1x9x4xf32>, tensor<3x9xf32>, tensor<i64>, tensor<f32>)
    -> (tensor<12x3xi64>, tensor<i64>)
  return
}

// -----

func.func @f(%b: tensor<1x9x4xf32>, %s: tensor<1x3x9xui8>, %n: tensor<i64>, %t: tensor<f32>) {
  // expected-error@+1 {{scores must hold f32, not ui8}}
  %rows, %count = nn.non_max_suppression %b by %s overlap %t limit %n capacity 4
    : (tensor<1x9x4xf32>, tensor<1x3x9xui8>, tensor<i64>, tensor<f32>)
    -> (tensor<12x3xi64>, tensor<i64>)
  return
}

// -----

func.func @f(%b: tensor<1x9x4xf32>, %s: tensor<1x3x9xf32>, %n: tensor<i32>, %t: tensor<f32>) {
  // expected-error@+1 {{limit must hold i64, not i32}}
  %rows, %count = nn.non_max_suppression %b by %s overlap %t limit %n capacity 4
    : (tensor<1x9x4xf32>, tensor<1x3x9xf32>, tensor<i32>, tensor<f32>)
    -> (tensor<12x3xi64>, tensor<i64>)
  return
}

// -----

func.func @f(%b: tensor<1x9x4xf32>, %s: tensor<1x3x9xf32>, %n: tensor<i64>, %t: tensor<3xf32>) {
  // expected-error@+1 {{iou_threshold must have rank 0}}
  %rows, %count = nn.non_max_suppression %b by %s overlap %t limit %n capacity 4
    : (tensor<1x9x4xf32>, tensor<1x3x9xf32>, tensor<i64>, tensor<3xf32>)
    -> (tensor<12x3xi64>, tensor<i64>)
  return
}

// -----

func.func @f(%b: tensor<1x9x4xf32>, %s: tensor<1x3x9xf32>, %n: tensor<i64>, %t: tensor<f32>) {
  // expected-error@+1 {{capacity must be positive or -1, not 0}}
  %rows, %count = nn.non_max_suppression %b by %s overlap %t limit %n capacity 0
    : (tensor<1x9x4xf32>, tensor<1x3x9xf32>, tensor<i64>, tensor<f32>)
    -> (tensor<12x3xi64>, tensor<i64>)
  return
}

// -----

func.func @f(%b: tensor<1x9x4xf32>, %s: tensor<1x3x9xf32>, %n: tensor<i64>, %t: tensor<f32>) {
  // expected-error@+1 {{the results must be tensor<12x3xi64>, tensor<i64>}}
  %rows, %count = nn.non_max_suppression %b by %s overlap %t limit %n capacity 4
    : (tensor<1x9x4xf32>, tensor<1x3x9xf32>, tensor<i64>, tensor<f32>)
    -> (tensor<4x3xi64>, tensor<i64>)
  return
}
