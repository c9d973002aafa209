// RUN: qopt %s -p convert-qnn-to-linalg | filecheck %s

// The two whole runs of 16 go into 16 lanes.
// CHECK:          %[[LANES:.*]] = linalg.generic {{.*}} -> (d0, ((d3 * 16) + d2))>{{.*}} tensor<2xi8>) outs({{.*}} : tensor<3x1x16xf32>)
// CHECK:          arith.addf
// The upper half of those is added to the lower, until one is left.
// CHECK:          %[[FOLDED:.*]] = linalg.generic {{.*}} ins(%[[LANES]],
// CHECK-NEXT:     ^bb0(%[[FIRST:[0-9]+]]: f32, {{(%[0-9]+: f32, ){7} *}}%[[NINTH:[0-9]+]]: f32,
// CHECK-NEXT:     arith.addf %[[FIRST]], %[[NINTH]]
// CHECK-COUNT-14: arith.addf
// CHECK-NEXT:     linalg.yield
// The last five elements follow in turn.
// CHECK:          linalg.generic {{.*}} outs(%[[FOLDED]] :
// CHECK:          linalg.index 2
// CHECK-NEXT:     arith.cmpi uge
// CHECK-NEXT:     arith.select
func.func @main(%x: tensor<3x37xf32>) -> tensor<3x1xf32> {
  %y = nn.reduce_sum %x over [1] : (tensor<3x37xf32>) -> tensor<3x1xf32>
  return %y : tensor<3x1xf32>
}
