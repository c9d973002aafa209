// RUN: qopt %s -p split-outliers | filecheck %s

// CHECK:      func.func private @dense({{.*}}, %[[TABLE:.*]]: memref<?xi32>, %[[STARTS:.*]]: memref<?xi32>) {
// CHECK:      linalg.yield
// CHECK-NEXT: }
// CHECK-NEXT: kernel.add_outliers "by-element" %[[TABLE]], %[[STARTS]] into %sums
// In column 1, 100 and 50 meet in one 16-bit sum, which can take 128. So 100 becomes 78, and the
// table's one entry is: offset 2 of the lhs, column 1, weight 22.
// CHECK:      dense<[1, 2, 3, 4, 0, 0, 78, 50, {{(0, ){24} *}}2, 0, 0, 0, 1, 0, 0, 0, 22, 0, 0, 0,
builtin.module attributes {
  qnnc.stage = "linalg", qnnc.target = "x86-avx2", qnnc.arena_bytes = 0,
  qnnc.signature = (tensor<1x4xui8>) -> tensor<1x8xi32>
} {
  func.func private @dense(%x: memref<4xi8>, %w: memref<32xi8>) {
    %lhs = memref.reinterpret_cast %x to offset: [0], sizes: [1, 4], strides: [4, 1] : memref<4xi8> to memref<1x4xi8>
    %rhs = memref.reinterpret_cast %w to offset: [0], sizes: [1, 1, 8, 4], strides: [32, 32, 4, 1] : memref<32xi8> to memref<1x1x8x4xi8>
    %sums = memref.alloc() : memref<1x8xi32>
    %zero = arith.constant 0 : i32
    linalg.fill ins(%zero : i32) outs(%sums : memref<1x8xi32>)
    linalg.generic {
      indexing_maps = [affine_map<(m, n, k, l) -> (m, k * 4 + l)>, affine_map<(m, n, k, l) -> (n floordiv 8, k, n mod 8, l)>, affine_map<(m, n, k, l) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction", "reduction"]
    } ins(%lhs, %rhs : memref<1x4xi8>, memref<1x1x8x4xi8>) outs(%sums : memref<1x8xi32>)
      attrs = {implementation = "narrow-sums", instruction = "vpmaddubsw", tile = array<i64: 1, 8>, outliers = "by-element", packed} {
    ^bb0(%a: i8, %b: i8, %sum: i32):
      %0 = arith.extui %a : i8 to i32
      %1 = arith.extsi %b : i8 to i32
      %2 = arith.muli %0, %1 : i32
      %3 = arith.addi %sum, %2 : i32
      linalg.yield %3 : i32
    }
    return
  }
  "memref.global"() <{sym_name = "weights", sym_visibility = "private", type = memref<32xi8>, constant, initial_value = dense<[
    1, 2, 3, 4, 0, 0, 100, 50, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0]> : tensor<32xi8>}> : () -> ()
  func.func @main(%arena: memref<0xi8>, %weights: memref<32xi8>, %x: memref<4xi8>) {
    %start = arith.constant 0 : index
    %w = memref.view %weights[%start][] : memref<32xi8> to memref<32xi8>
    func.call @dense(%x, %w) : (memref<4xi8>, memref<32xi8>) -> ()
    return
  }
}
