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
