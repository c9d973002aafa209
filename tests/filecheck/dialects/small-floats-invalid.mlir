// RUN: %diagnose

func.func @f(%x: tensor<4xf32>) {
  // expected-error@+1 {{format must be one of bf16, }}
  %y = nn.encode %x to "e9m9" : (tensor<4xf32>) -> tensor<4xui8>
  return
}

// -----

func.func @f(%x: tensor<4xf32>) {
  // expected-error@+1 {{e8m0fnu has no even values to tie to}}
  %y = nn.encode %x to "e8m0fnu" : (tensor<4xf32>) -> tensor<4xui8>
  return
}

// -----

func.func @f(%x: tensor<4xi32>) {
  // expected-error@+1 {{input must hold one of f32, f64, not i32}}
  %y = nn.encode %x to "e5m2" : (tensor<4xi32>) -> tensor<4xui8>
  return
}

// -----

func.func @f(%x: tensor<4xui8>) {
  // expected-error@+1 {{input must hold ui16, not ui8}}
  %y = nn.decode %x from "bf16" : (tensor<4xui8>) -> tensor<4xf32>
  return
}
