// RUN: qopt %s -p outline-kernels | filecheck %s

// Layers that differ only in their constants share a kernel.
// CHECK:      func.func private @map_0(
// CHECK:      arith.mulf
// CHECK-NOT:  func.func private
// CHECK:      func.func @main(
// CHECK-NOT:  linalg.generic
// CHECK:      %[[DOUBLED:.*]] = func.call @map_0(%x, %two) {node = "first"}
// CHECK-NEXT: func.call @map_0(%[[DOUBLED]], %three) {node = "second"}
#maps = [affine_map<(i) -> (i)>, affine_map<(i) -> ()>, affine_map<(i) -> (i)>]
builtin.module attributes {qnnc.stage = "linalg", qnnc.signature = (tensor<8xf32>) -> tensor<8xf32>} {
  func.func @main(%x: tensor<8xf32>) -> tensor<8xf32> {
    %two = arith.constant dense<2.0> : tensor<f32>
    %three = arith.constant dense<3.0> : tensor<f32>
    %empty = tensor.empty() : tensor<8xf32>
    %y = linalg.generic {indexing_maps = #maps, iterator_types = ["parallel"]}
        ins(%x, %two : tensor<8xf32>, tensor<f32>) outs(%empty : tensor<8xf32>) attrs = {node = "first"} {
    ^bb0(%a: f32, %b: f32, %out: f32):
      %0 = arith.mulf %a, %b : f32
      linalg.yield %0 : f32
    } -> tensor<8xf32>
    %z = linalg.generic {indexing_maps = #maps, iterator_types = ["parallel"]}
        ins(%y, %three : tensor<8xf32>, tensor<f32>) outs(%empty : tensor<8xf32>) attrs = {node = "second"} {
    ^bb0(%a: f32, %b: f32, %out: f32):
      %0 = arith.mulf %a, %b : f32
      linalg.yield %0 : f32
    } -> tensor<8xf32>
    return %z : tensor<8xf32>
  }
}
