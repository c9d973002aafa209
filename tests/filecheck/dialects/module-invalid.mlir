// RUN: %diagnose --stop-after linalg

// expected-error {{a model needs exactly one public function, not 0}}
builtin.module {}

// -----

// expected-error {{a model must have at least one output}}
func.func @main() {
  return
}

// -----

// expected-error {{qnnc.stage must be one of}}
builtin.module attributes {qnnc.stage = "done"} {}

// -----

// expected-error {{qnnc.inputs must list 1 name(s)}}
builtin.module attributes {qnnc.inputs = ["a", "b"]} {
  func.func @main(%x: tensor<2xi8>) -> tensor<2xi8> {
    return %x : tensor<2xi8>
  }
}

// -----

// expected-error {{qnnc.inputs repeats a name}}
builtin.module attributes {qnnc.inputs = ["a", "a"]} {
  func.func @main(%x: tensor<2xi8>, %y: tensor<2xi8>) -> tensor<2xi8> {
    return %x : tensor<2xi8>
  }
}

// -----

func.func @main(%x: tensor<2xi8>) -> tensor<2xi8> {
  // expected-error@+1 {{nn.add (%y): an operand is used before it is defined}}
  %y = nn.add %x, %y : (tensor<2xi8>, tensor<2xi8>) -> tensor<2xi8>
  return %y : tensor<2xi8>
}

// -----

func.func @main(%x: tensor<2xi8>) -> tensor<2xi8> {
  // expected-error@+1 {{arith.addi (%y) is not an op of the qnn stage}}
  %y = arith.addi %x, %x : tensor<2xi8>
  return %y : tensor<2xi8>
}

// -----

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
