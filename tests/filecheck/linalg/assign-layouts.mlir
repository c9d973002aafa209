// RUN: qopt %s -p assign-layouts | filecheck %s

// The negation reads its input in the order in which that lies, and the transposition comes last.
// CHECK:      linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d0, d1)>, {{.*}} ins(%x : tensor<2x3xf32>) outs({{.*}} : tensor<2x3xf32>)
// CHECK:      arith.negf
// CHECK:      linalg.generic {indexing_maps = [affine_map<(d0, d1) -> (d1, d0)>, {{.*}} outs({{.*}} : tensor<3x2xf32>)
// CHECK-NOT:  linalg.generic
builtin.module attributes {qnnc.stage = "linalg"} {
  func.func @main(%x: tensor<2x3xf32>) -> tensor<3x2xf32> {
    %empty = tensor.empty() : tensor<3x2xf32>
    %transposed = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (j, i)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]
    } ins(%x : tensor<2x3xf32>) outs(%empty : tensor<3x2xf32>) {
    ^bb0(%a: f32, %out: f32):
      linalg.yield %a : f32
    } -> tensor<3x2xf32>
    %negated = linalg.generic {
      indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>],
      iterator_types = ["parallel", "parallel"]
    } ins(%transposed : tensor<3x2xf32>) outs(%empty : tensor<3x2xf32>) {
    ^bb0(%a: f32, %out: f32):
      %0 = arith.negf %a : f32
      linalg.yield %0 : f32
    } -> tensor<3x2xf32>
    return %negated : tensor<3x2xf32>
  }
}
