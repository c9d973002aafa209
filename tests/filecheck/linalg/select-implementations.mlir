// RUN: qopt %s -p 'select-implementations{target=x86-avxvnni}' | filecheck %s
// RUN: qopt %s -p 'select-implementations{target=cuda-sm80 exclude=tensor-cores}' | filecheck %s --check-prefix=GPU

builtin.module attributes {qnnc.stage = "linalg"} {
  func.func @main(%x: tensor<4x64xi8>, %w: tensor<16x64xi8>, %f: tensor<4x64xf32>)
      -> (tensor<4x16xi32>, tensor<4x1xf32>, tensor<4x1xf32>) {
    // CHECK: implementation = "dot-product", instruction = "vpdpbusd", tile = array<i64: 4, 16>
    // GPU:   implementation = "dot4", instruction = "dp4a.u8.s8"
    %zero = arith.constant 0 : i32
    %empty = tensor.empty() : tensor<4x16xi32>
    %zeros = linalg.fill ins(%zero : i32) outs(%empty : tensor<4x16xi32>) -> tensor<4x16xi32>
    %product = linalg.generic {
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"]
    } ins(%x, %w : tensor<4x64xi8>, tensor<16x64xi8>) outs(%zeros : tensor<4x16xi32>) {
    ^bb0(%a: i8, %b: i8, %sum: i32):
      %0 = arith.extui %a : i8 to i32
      %1 = arith.extsi %b : i8 to i32
      %2 = arith.muli %0, %1 : i32
      %3 = arith.addi %sum, %2 : i32
      linalg.yield %3 : i32
    } -> tensor<4x16xi32>

    // A maximum may be taken in any order, so vectors can lie along the row.
    // CHECK: implementation = "rows"
    // GPU:   implementation = "rows"
    %nought = arith.constant 0.0 : f32
    %column = tensor.empty() : tensor<4x1xf32>
    %start = linalg.fill ins(%nought : f32) outs(%column : tensor<4x1xf32>) -> tensor<4x1xf32>
    %largest = linalg.generic {
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"]
    } ins(%f : tensor<4x64xf32>) outs(%start : tensor<4x1xf32>) {
    ^bb0(%a: f32, %so_far: f32):
      %0 = arith.maximumf %so_far, %a : f32
      linalg.yield %0 : f32
    } -> tensor<4x1xf32>

    // A float sum must keep the order that it states.
    // CHECK: implementation = "loops"
    // GPU:   implementation = "loops"
    %total = linalg.generic {
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"]
    } ins(%f : tensor<4x64xf32>) outs(%start : tensor<4x1xf32>) {
    ^bb0(%a: f32, %so_far: f32):
      %0 = arith.addf %so_far, %a : f32
      linalg.yield %0 : f32
    } -> tensor<4x1xf32>
    return %product, %largest, %total : tensor<4x16xi32>, tensor<4x1xf32>, tensor<4x1xf32>
  }
}
