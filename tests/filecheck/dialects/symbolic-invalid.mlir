// RUN: %diagnose

// expected-error {{must say what each ? stands for}}
func.func @main(%x: tensor<?xf32>) -> tensor<?xf32> {
  %y = nn.exp %x : (tensor<?xf32>) -> tensor<?xf32>
  return %y : tensor<?xf32>
}

// -----

// expected-error {{'n ** 2' is not a size}}
func.func @main(%x: tensor<?xf32, ["n ** 2"]>) -> tensor<?xf32, ["n ** 2"]> {
  %y = nn.exp %x : (tensor<?xf32, ["n ** 2"]>) -> tensor<?xf32, ["n ** 2"]>
  return %y : tensor<?xf32, ["n ** 2"]>
}

// -----

// expected-error {{shape (n,) has n elements, and cannot become (2 * n,)}}
func.func @main(%x: tensor<?xf32, ["n"]>) -> tensor<?xf32, ["2 * n"]> {
  %y = nn.reshape %x to [-1] : (tensor<?xf32, ["n"]>) -> tensor<?xf32, ["2 * n"]>
  return %y : tensor<?xf32, ["2 * n"]>
}

// -----

// expected-error {{shape (2,) needs 2 sizes}}
func.func @main() -> tensor<2xi64> {
  %y = nn.sizes ["1"] : tensor<2xi64>
  return %y : tensor<2xi64>
}

// -----

// expected-error {{result must have rank 1}}
func.func @main() -> tensor<2x2xi64> {
  %y = nn.range : tensor<2x2xi64>
  return %y : tensor<2x2xi64>
}

// -----

// expected-error {{it may have padding or same, but not both}}
func.func @main(%x: tensor<1x1x4x4xf32>) -> tensor<1x1x4x4xf32> {
  %y = nn.max_pool2d %x kernel [3, 3] padding [1, 1, 1, 1] same "upper" : (tensor<1x1x4x4xf32>) -> tensor<1x1x4x4xf32>
  return %y : tensor<1x1x4x4xf32>
}

// -----

// expected-error {{same must be "upper" or "lower", not 'both'}}
func.func @main(%x: tensor<1x1x4x4xf32>) -> tensor<1x1x4x4xf32> {
  %y = nn.max_pool2d %x kernel [3, 3] same "both" : (tensor<1x1x4x4xf32>) -> tensor<1x1x4x4xf32>
  return %y : tensor<1x1x4x4xf32>
}

// -----

// expected-error {{where must have a size for each -1, and no more}}
func.func @main(%x: tensor<?xf32, ["n"]>, %v: tensor<f32>) -> tensor<?xf32, ["n + 1"]> {
  %y = nn.pad %x with %v low [1] high [0] where ["n"] : (tensor<?xf32, ["n"]>, tensor<f32>) -> tensor<?xf32, ["n + 1"]>
  return %y : tensor<?xf32, ["n + 1"]>
}
