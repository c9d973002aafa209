// RUN: qopt %s -p insert-prefetches,insert-prefetches | filecheck %s

// The lhs is 4 MB, so the two rows that follow the tile's are fetched, a line at a time. Once.
// CHECK:      %[[DISTANCE:.*]] = arith.subi %second, %first
// CHECK-NEXT: scf.for %[[AHEAD:.*]] =
// CHECK-NEXT: scf.for
// CHECK-NEXT: arith.muli %[[AHEAD]], %[[DISTANCE]]
// CHECK:      kernel.prefetch %x[
// CHECK-NOT:  kernel.prefetch
// CHECK:      kernel.contract
// CHECK-NOT:  kernel.prefetch
#same = affine_map<(m, n) -> (m, n)>
builtin.module attributes {qnnc.stage = "linalg", qnnc.target = "x86-avxvnni", qnnc.arena_bytes = 0} {
  func.func private @dense(%x: memref<4194304xi8>, %w: memref<2048xi8>, %y: memref<131072xi32>,
                           %row: index, %end: index, %first: index, %second: index) {
    %c0 = arith.constant 0 : index
    %c4 = arith.constant 4 : index
    %c8 = arith.constant 8 : index
    %c32 = arith.constant 32 : index
    %c64 = arith.constant 64 : index
    %strip = memref.alloca() : memref<16xi32>
    kernel.contract "vpdpbusd" %x[%first, %second], %w[%c0] over [%c64] by [%c4], [%c32]
      into %strip[%c0] columns 8 stride 8 : memref<4194304xi8>, memref<2048xi8>, memref<16xi32>
    %out = memref.reinterpret_cast %y to offset: [0], sizes: [16384, 8], strides: [8, 1] : memref<131072xi32> to memref<16384x8xi32>
    kernel.block rows [0] %row to %end columns [1] %c0 to %c8 size [2, 8] lanes 8 {
      linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}
          ins(%out : memref<16384x8xi32>) outs(%out : memref<16384x8xi32>) {
      ^bb0(%sum: i32, %old: i32):
        linalg.yield %sum : i32
      }
    }
    return
  }
  func.func @main() {
    return
  }
}
