// RUN: %diagnose

func.func @f(%n: tensor<i32>) {
  // expected-error@+1 {{value must hold}}
  nn.decide_size "n" = %n : tensor<i32>
  return
}

// -----

func.func @f(%n: tensor<1xi64>) {
  // expected-error@+1 {{value must have rank 0}}
  nn.decide_size "n" = %n : tensor<1xi64>
  return
}

// -----

func.func @f(%n: tensor<i64>) {
  // expected-error@+1 {{'m ** 2' is not a size}}
  nn.decide_size "n" = %n at_most "m ** 2" : tensor<i64>
  return
}

// -----

func.func @f() {
  // expected-error@+1 {{is not a size}}
  nn.require "n is odd"
  return
}

// -----

func.func @f(%flag: tensor<ui8>, %x: tensor<4xf32>) {
  // expected-error@+1 {{flag must hold}}
  %y = nn.if %flag : (tensor<ui8>) -> tensor<4xf32> {
    nn.yield %x : tensor<4xf32>
  } else {
    nn.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @f(%flag: tensor<1xi1>, %x: tensor<4xf32>) {
  // expected-error@+1 {{flag must have rank 0}}
  %y = nn.if %flag : (tensor<1xi1>) -> tensor<4xf32> {
    nn.yield %x : tensor<4xf32>
  } else {
    nn.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @f(%flag: tensor<i1>, %x: tensor<4xf32>) {
  // expected-error@+1 {{expected 1 values, not 0}}
  %y = nn.if %flag : (tensor<i1>) -> tensor<4xf32> {
    nn.yield %x : tensor<4xf32>
  } else {
    nn.yield
  }
  return
}

// -----

func.func @f(%flag: tensor<i1>, %x: tensor<4xf32>, %z: tensor<7xf32>) {
  // expected-error@+1 {{tensor<7xf32> cannot stand for tensor<4xf32>}}
  %y = nn.if %flag : (tensor<i1>) -> tensor<4xf32> {
    nn.yield %x : tensor<4xf32>
  } else {
    nn.yield %z : tensor<7xf32>
  }
  return
}

// -----

func.func @f(%flag: tensor<i1>, %x: tensor<4xf32>) {
  // expected-error@+1 {{each of binds ['n'] must be the size of an axis}}
  %y = nn.if %flag binds ["n"] : (tensor<i1>) -> tensor<4xf32> {
    nn.yield %x : tensor<4xf32>
  } else {
    nn.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @f(%flag: tensor<i1>, %x: tensor<4xf32>) {
  // expected-error@+1 {{a branch takes no arguments}}
  %y = nn.if %flag : (tensor<i1>) -> tensor<4xf32> {
  ^then(%z: tensor<4xf32>):
    nn.yield %x : tensor<4xf32>
  } else {
    nn.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error@+1 {{it must be in an nn.if or an nn.loop}}
  nn.yield %x : tensor<4xf32>
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error@+1 {{its index starts at 0, so must end in _or_0}}
  %y = nn.loop "i" below "3" (%x) : (tensor<4xf32>) -> tensor<4xf32> {
  ^body(%v: tensor<4xf32>):
    nn.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error@+1 {{it needs a count or a condition}}
  %y = nn.loop "i_or_0" (%x) : (tensor<4xf32>) -> tensor<4xf32> {
  ^body(%v: tensor<4xf32>):
    nn.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @f() {
  // expected-error@+1 {{a conditional loop must carry its condition}}
  nn.loop "i_or_0" while () : () -> () {
    nn.yield
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error@+1 {{the first value that it carries must hold}}
  %y = nn.loop "i_or_0" while (%x) : (tensor<4xf32>) -> tensor<4xf32> {
  ^body(%v: tensor<4xf32>):
    nn.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>, %z: tensor<7xf32>) {
  // expected-error@+1 {{tensor<7xf32> cannot stand for tensor<4xf32>}}
  %y = nn.loop "i_or_0" below "3" (%x) : (tensor<4xf32>) -> tensor<4xf32> {
  ^body(%v: tensor<4xf32>):
    nn.yield %z : tensor<7xf32>
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error@+1 {{the results must be tensor<3x4xf32>}}
  %y = nn.loop "i_or_0" below "3" () : () -> tensor<2x4xf32> {
    nn.yield %x : tensor<4xf32>
  }
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error@+1 {{a row must have the same shape in each step}}
  %y:2 = nn.loop "i_or_0" below "3" (%x) binds ["n"]
    : (tensor<4xf32>) -> (tensor<?xf32, ["n"]>, tensor<3x?xf32, ["n"]>) {
  ^body(%v: tensor<?xf32, ["n"]>):
    nn.yield %v, %v : tensor<?xf32, ["n"]>, tensor<?xf32, ["n"]>
  }
  return
}
