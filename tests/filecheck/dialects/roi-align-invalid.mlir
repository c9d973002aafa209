// RUN: %diagnose

func.func @f(%x: tensor<5x5x8xf32>, %boxes: tensor<3x4xf32>, %i: tensor<3xi32>) {
  // expected-error@+1 {{images must have rank 4}}
  %y = nn.roi_align %x[%i] at %boxes bins [2, 2] samples 0
    : (tensor<5x5x8xf32>, tensor<3x4xf32>, tensor<3xi32>) -> tensor<3x2x2x8xf32>
  return
}

// -----

func.func @f(%x: tensor<1x5x5x8xf32>, %boxes: tensor<2x4xf32>, %i: tensor<3xi32>) {
  // expected-error@+1 {{boxes must have shape}}
  %y = nn.roi_align %x[%i] at %boxes bins [2, 2] samples 0
    : (tensor<1x5x5x8xf32>, tensor<2x4xf32>, tensor<3xi32>) -> tensor<3x2x2x8xf32>
  return
}

// -----

func.func @f(%x: tensor<1x5x5x8xf32>, %boxes: tensor<3x4xf32>, %i: tensor<3xi32>) {
  // expected-error@+1 {{bins must be 2 positive integers}}
  %y = nn.roi_align %x[%i] at %boxes bins [2] samples 0
    : (tensor<1x5x5x8xf32>, tensor<3x4xf32>, tensor<3xi32>) -> tensor<3x2x2x8xf32>
  return
}

// -----

func.func @f(%x: tensor<1x5x5x8xf32>, %boxes: tensor<3x4xf32>, %i: tensor<3xi32>) {
  // expected-error@+1 {{samples must be from 0 to 4096, not 5000}}
  %y = nn.roi_align %x[%i] at %boxes bins [2, 2] samples 5000
    : (tensor<1x5x5x8xf32>, tensor<3x4xf32>, tensor<3xi32>) -> tensor<3x2x2x8xf32>
  return
}
