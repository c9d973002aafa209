// RUN: qopt %s | filecheck %s --check-prefix TEXT
// RUN: qopt %s -p convert-qnn-to-linalg | filecheck %s
// RUN: qopt %s --target generic --stop-after loops | filecheck %s --check-prefix LOOPS

// TEXT:        nn.roi_align %x[%i] at %boxes bins [2, 3] samples 0 max :

// A sample outside the image is skipped, along either axis, before the loop over the channels.
// CHECK:       func.func private @roi_align_0(
// CHECK:       scf.parallel
// CHECK:       scf.if
// CHECK:       scf.if
// CHECK:       scf.for
// CHECK-COUNT-4: arith.maximumf

// CHECK-LABEL: func.func @main(
// CHECK:       arith.minsi
// CHECK:       func.call @roi_align_0(

// LOOPS:       kernel.cast "fptosi" {{.*}} : vector<1xf32> to vector<1xi32>
// LOOPS-NOT:   arith.fptosi
func.func @main(%x: tensor<2x5x5x8xf32>, %boxes: tensor<3x4xf32>, %i: tensor<3xi32>) -> tensor<3x2x3x8xf32> {
  %y = nn.roi_align %x[%i] at %boxes bins [2, 3] samples 0 max
    : (tensor<2x5x5x8xf32>, tensor<3x4xf32>, tensor<3xi32>) -> tensor<3x2x3x8xf32>
  return %y : tensor<3x2x3x8xf32>
}
