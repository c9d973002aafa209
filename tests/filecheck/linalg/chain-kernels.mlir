// RUN: qopt %s -p chain-kernels | filecheck %s

// Each row of @shift needs only that row's maximum, which is then no result of the chain.
// CHECK:      func.func private @chain_2(%[[X:.*]]: tensor<4x32xf32>) -> tensor<4x32xf32> {
// CHECK-NEXT: %[[LARGEST:.*]] = func.call @largest(%[[X]])
// CHECK-NEXT: func.call @shift(%[[X]], %[[LARGEST]])
// CHECK:      func.func @main(
// CHECK-NEXT: func.call @chain_2(%x)
// CHECK-NEXT: return
#same = affine_map<(i, j) -> (i, j)>
builtin.module attributes {qnnc.stage = "linalg", qnnc.signature = (tensor<4x32xf32>) -> tensor<4x32xf32>} {
  func.func private @largest(%x: tensor<4x32xf32>) -> tensor<4x1xf32> {
    %zero = arith.constant 0.0 : f32
    %empty = tensor.empty() : tensor<4x1xf32>
    %zeros = linalg.fill ins(%zero : f32) outs(%empty : tensor<4x1xf32>) -> tensor<4x1xf32>
    %reduced = linalg.generic {
      indexing_maps = [affine_map<(i, j, k) -> (i, k)>, affine_map<(i, j, k) -> (i, j)>],
      iterator_types = ["parallel", "parallel", "reduction"]
    } ins(%x : tensor<4x32xf32>) outs(%zeros : tensor<4x1xf32>) attrs = {implementation = "rows"} {
    ^bb0(%a: f32, %so_far: f32):
      %0 = arith.maximumf %so_far, %a : f32
      linalg.yield %0 : f32
    } -> tensor<4x1xf32>
    %stored = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}
        ins(%reduced : tensor<4x1xf32>) outs(%empty : tensor<4x1xf32>) {
    ^bb0(%a: f32, %out: f32):
      linalg.yield %a : f32
    } -> tensor<4x1xf32>
    return %stored : tensor<4x1xf32>
  }
  func.func private @shift(%x: tensor<4x32xf32>, %by: tensor<4x1xf32>) -> tensor<4x32xf32> {
    %empty = tensor.empty() : tensor<4x32xf32>
    %y = linalg.generic {indexing_maps = [#same, affine_map<(i, j) -> (i, 0)>, #same], iterator_types = ["parallel", "parallel"]}
        ins(%x, %by : tensor<4x32xf32>, tensor<4x1xf32>) outs(%empty : tensor<4x32xf32>) {
    ^bb0(%a: f32, %b: f32, %out: f32):
      %0 = arith.subf %a, %b : f32
      linalg.yield %0 : f32
    } -> tensor<4x32xf32>
    return %y : tensor<4x32xf32>
  }
  func.func @main(%x: tensor<4x32xf32>) -> tensor<4x32xf32> {
    %0 = func.call @largest(%x) : (tensor<4x32xf32>) -> tensor<4x1xf32>
    %1 = func.call @shift(%x, %0) : (tensor<4x32xf32>, tensor<4x1xf32>) -> tensor<4x32xf32>
    return %1 : tensor<4x32xf32>
  }
}
