// RUN: qopt %s -p tile-reductions | filecheck %s

// Two rows at a time, each panel of 8 columns is summed into a strip on the stack.
// CHECK:      %[[STRIP:.*]] = memref.alloca() {{.*}} : memref<32xi32>
// CHECK:      scf.for %[[ROW:.*]] = %first to %end
// CHECK:      scf.for
// CHECK:      kernel.contract "vpdpbusd" %x[%{{.*}}, %{{.*}}], %w[%{{.*}}] over {{.*}} into %[[STRIP]][%{{.*}}] columns 8 stride 16
// CHECK-NEXT: }
// The epilogue is left as a block of those rows, and reads the strip in place of the sums.
// CHECK:      %[[SUMS:.*]] = memref.reinterpret_cast %[[STRIP]]
// CHECK:      kernel.block rows [0] %[[ROW]] to {{.*}} size [2, 16] lanes 16 {
// CHECK-NEXT: linalg.generic {{.*}} ins(%[[SUMS]] :
// CHECK-NOT:  "reduction"
#same = affine_map<(m, n) -> (m, n)>
builtin.module attributes {qnnc.stage = "linalg", qnnc.target = "x86-avxvnni", qnnc.arena_bytes = 0} {
  func.func private @dense(%x: memref<96xi8>, %w: memref<128xi8>, %y: memref<192xi8>, %first: index, %end: index) {
    %lhs = memref.reinterpret_cast %x to offset: [0], sizes: [12, 8], strides: [8, 1] : memref<96xi8> to memref<12x8xi8>
    %rhs = memref.reinterpret_cast %w to offset: [0], sizes: [2, 2, 8, 4], strides: [64, 32, 4, 1] : memref<128xi8> to memref<2x2x8x4xi8>
    %out = memref.reinterpret_cast %y to offset: [0], sizes: [12, 16], strides: [16, 1] : memref<192xi8> to memref<12x16xi8>
    %sums = memref.alloc() : memref<12x16xi32>
    %zero = arith.constant 0 : i32
    %c0 = arith.constant 0 : index
    %c16 = arith.constant 16 : index
    kernel.block rows [0] %first to %end columns [1] %c0 to %c16 size [6, 16] lanes 16 {
      linalg.fill ins(%zero : i32) outs(%sums : memref<12x16xi32>)
      linalg.generic {
        indexing_maps = [affine_map<(m, n, k, l) -> (m, k * 4 + l)>, affine_map<(m, n, k, l) -> (n floordiv 8, k, n mod 8, l)>, affine_map<(m, n, k, l) -> (m, n)>],
        iterator_types = ["parallel", "parallel", "reduction", "reduction"]
      } ins(%lhs, %rhs : memref<12x8xi8>, memref<2x2x8x4xi8>) outs(%sums : memref<12x16xi32>)
        attrs = {implementation = "dot-product", instruction = "vpdpbusd", tile = array<i64: 2, 8>, packed} {
      ^bb0(%a: i8, %b: i8, %sum: i32):
        %0 = arith.extui %a : i8 to i32
        %1 = arith.extsi %b : i8 to i32
        %2 = arith.muli %0, %1 : i32
        %3 = arith.addi %sum, %2 : i32
        linalg.yield %3 : i32
      }
      linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}
          ins(%sums : memref<12x16xi32>) outs(%out : memref<12x16xi8>) {
      ^bb0(%sum: i32, %old: i8):
        %0 = arith.trunci %sum : i32 to i8
        linalg.yield %0 : i8
      }
    }
    return
  }
  func.func @main() {
    return
  }
}
