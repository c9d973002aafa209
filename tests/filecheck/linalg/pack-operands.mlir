// RUN: qopt %s -p pack-operands | filecheck %s

// The weights become one panel of 4 columns, in two steps of a depth of 2. Zeros fill up both.
// CHECK:      tensor.pad %x low[0, 0] high[0, 1]
// CHECK:      dense<{{...}}[1, 2], [4, 5], [0, 0], [0, 0]], {{.}}[3, 0], [6, 0], [0, 0], [0, 0]]]]> : tensor<1x2x4x2xi16>
// CHECK:      (d0, ((d2 * 2) + d3))>, {{.*}} -> ((d1 floordiv 4), d2, (d1 mod 4), d3)>{{.*}} packed
builtin.module attributes {qnnc.stage = "linalg", qnnc.target = "generic"} {
  func.func @main(%x: tensor<1x3xi16>) -> tensor<1x2xi32> {
    %w = arith.constant dense<[[1, 2, 3], [4, 5, 6]]> : tensor<2x3xi8>
    %zero = arith.constant 0 : i32
    %empty = tensor.empty() : tensor<1x2xi32>
    %zeros = linalg.fill ins(%zero : i32) outs(%empty : tensor<1x2xi32>) -> tensor<1x2xi32>
    %y = linalg.generic {
      indexing_maps = [affine_map<(m, n, k) -> (m, k)>, affine_map<(m, n, k) -> (n, k)>, affine_map<(m, n, k) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction"]
    } ins(%x, %w : tensor<1x3xi16>, tensor<2x3xi8>) outs(%zeros : tensor<1x2xi32>)
      attrs = {implementation = "dot-product", instruction = "multiply-add", tile = array<i64: 1, 4>} {
    ^bb0(%a: i16, %b: i8, %sum: i32):
      %0 = arith.extsi %a : i16 to i32
      %1 = arith.extsi %b : i8 to i32
      %2 = arith.muli %0, %1 : i32
      %3 = arith.addi %sum, %2 : i32
      linalg.yield %3 : i32
    } -> tensor<1x2xi32>
    return %y : tensor<1x2xi32>
  }
}
