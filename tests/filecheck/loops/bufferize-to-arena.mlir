// RUN: qopt %s -p bufferize-to-arena | filecheck %s

// CHECK:      qnnc.arena_bytes = 64
// A kernel takes flat buffers, and its destination last.
// CHECK:      func.func private @scale(%[[X:.*]]: memref<6xf32>, %{{.*}}: memref<1xf32>, %[[Y:.*]]: memref<6xf32>) {
// CHECK:      %[[SHAPED:.*]] = memref.reinterpret_cast %[[Y]] to offset: [0], sizes: [2, 3], strides: [3, 1]
// CHECK:      linalg.generic {{.*}} outs(%[[SHAPED]] : memref<2x3xf32>)
// The constant is in the weights, and what lies between the two calls is in the arena.
// CHECK:      dense<[0, 0, 0, 64]>
// CHECK:      func.func @main(%arena: memref<64xi8>, %weights: memref<4xi8>,
// CHECK:      %[[TWO:.*]] = memref.view %weights
// CHECK:      %[[BETWEEN:.*]] = memref.view %arena
// CHECK:      func.call @scale(%{{.*}}, %[[TWO]], %[[BETWEEN]])
// CHECK:      func.call @scale(%[[BETWEEN]], %[[TWO]],
#same = affine_map<(i, j) -> (i, j)>
builtin.module attributes {qnnc.stage = "linalg", qnnc.signature = (tensor<2x3xf32>) -> tensor<2x3xf32>} {
  func.func private @scale(%x: tensor<2x3xf32>, %by: tensor<f32>) -> tensor<2x3xf32> {
    %empty = tensor.empty() : tensor<2x3xf32>
    %y = linalg.generic {indexing_maps = [#same, affine_map<(i, j) -> ()>, #same], iterator_types = ["parallel", "parallel"]}
        ins(%x, %by : tensor<2x3xf32>, tensor<f32>) outs(%empty : tensor<2x3xf32>) {
    ^bb0(%a: f32, %b: f32, %out: f32):
      %0 = arith.mulf %a, %b : f32
      linalg.yield %0 : f32
    } -> tensor<2x3xf32>
    return %y : tensor<2x3xf32>
  }
  func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xf32> {
    %two = arith.constant dense<2.0> : tensor<f32>
    %0 = func.call @scale(%x, %two) : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
    %1 = func.call @scale(%0, %two) : (tensor<2x3xf32>, tensor<f32>) -> tensor<2x3xf32>
    return %1 : tensor<2x3xf32>
  }
}
