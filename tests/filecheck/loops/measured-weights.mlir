// RUN: qopt %s -p split-outliers | filecheck %s

// CHECK:      func.func private @dense({{.*}}, %[[TOTALS:.*]]: memref<?xi32>, %[[LIMITS:.*]]: memref<?xi32>) {
// CHECK:      arith.extui %a
// CHECK-NEXT: arith.extui %b
// CHECK:      linalg.yield
// CHECK-NEXT: }
// CHECK-NEXT: kernel.remove_excess %[[TOTALS]], %[[LIMITS]] from %sums
// -100 is stored as 28 (1C). A column totals -3200 (FFFFF380). A lane's squares total 160,000, so
// half those of the inputs may total 3355 (0D1B).
// CHECK:      dense<"0x{{(1C){256}(80F3FFFF){8}(00)*}}1B0D1B0D00
builtin.module attributes {
  qnnc.stage = "linalg", qnnc.target = "x86-avx2", qnnc.arena_bytes = 0,
  qnnc.signature = (tensor<1x32xui8>) -> tensor<1x8xi32>
} {
  func.func private @dense(%x: memref<32xi8>, %w: memref<256xi8>) {
    %lhs = memref.reinterpret_cast %x to offset: [0], sizes: [1, 32], strides: [32, 1] : memref<32xi8> to memref<1x32xi8>
    %rhs = memref.reinterpret_cast %w to offset: [0], sizes: [1, 8, 8, 4], strides: [256, 32, 4, 1] : memref<256xi8> to memref<1x8x8x4xi8>
    %sums = memref.alloc() : memref<1x8xi32>
    %zero = arith.constant 0 : i32
    linalg.fill ins(%zero : i32) outs(%sums : memref<1x8xi32>)
    linalg.generic {
      indexing_maps = [affine_map<(m, n, k, l) -> (m, k * 4 + l)>, affine_map<(m, n, k, l) -> (n floordiv 8, k, n mod 8, l)>, affine_map<(m, n, k, l) -> (m, n)>],
      iterator_types = ["parallel", "parallel", "reduction", "reduction"]
    } ins(%lhs, %rhs : memref<1x32xi8>, memref<1x8x8x4xi8>) outs(%sums : memref<1x8xi32>)
      attrs = {implementation = "measured-sums", instruction = "vpmaddubsw", tile = array<i64: 1, 8>, joined = 8, packed} {
    ^bb0(%a: i8, %b: i8, %sum: i32):
      %0 = arith.extui %a : i8 to i32
      %1 = arith.extsi %b : i8 to i32
      %2 = arith.muli %0, %1 : i32
      %3 = arith.addi %sum, %2 : i32
      linalg.yield %3 : i32
    }
    return
  }
  "memref.global"() <{sym_name = "weights", sym_visibility = "private", type = memref<256xi8>, constant, initial_value = dense<-100> : tensor<256xi8>}> : () -> ()
  func.func @main(%arena: memref<0xi8>, %weights: memref<256xi8>, %x: memref<32xi8>) {
    %start = arith.constant 0 : index
    %w = memref.view %weights[%start][] : memref<256xi8> to memref<256xi8>
    func.call @dense(%x, %w) : (memref<32xi8>, memref<256xi8>) -> ()
    return
  }
}
