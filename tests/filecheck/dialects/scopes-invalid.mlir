// RUN: %diagnose --stop-after linalg

// A symbol is defined once, and is known only after that, in the same block or one within it.

// expected-error {{the size 'n' is defined twice}}
func.func @main(%x: tensor<4xf32>, %n: tensor<i64>) -> tensor<4xf32> {
  nn.decide_size "n" = %n : tensor<i64>
  nn.decide_size "n" = %n : tensor<i64>
  return %x : tensor<4xf32>
}

// -----

// expected-error {{no input has the size 'n'}}
func.func @main(%x: tensor<4xf32>, %n: tensor<i64>) -> tensor<4xf32> {
  nn.require "2 <= n"
  nn.decide_size "n" = %n : tensor<i64>
  return %x : tensor<4xf32>
}

// -----

// expected-error {{no input has the size 'inner'}}
func.func @main(%x: tensor<4xf32>, %flag: tensor<i1>, %n: tensor<i64>) -> tensor<4xf32> {
  nn.if %flag : (tensor<i1>) -> () {
    nn.decide_size "inner" = %n : tensor<i64>
    nn.yield
  } else {
    nn.yield
  }
  nn.require "2 <= inner"
  return %x : tensor<4xf32>
}
