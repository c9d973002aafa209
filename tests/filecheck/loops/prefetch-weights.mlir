// RUN: qopt %s -p insert-prefetches,insert-prefetches | filecheck %s

builtin.module attributes {qnnc.stage = "linalg", qnnc.target = "x86-avxvnni", qnnc.arena_bytes = 0} {
  // Each of the first four tiles of rows fetches a quarter of the 8,192 weights of the next panel.
  // CHECK-LABEL: func.func private @reused(
  // CHECK-DAG:   %[[PANEL:.*]] = arith.constant 8192 : index
  // CHECK-DAG:   %[[QUARTER:.*]] = arith.constant 2048 : index
  // CHECK:       %[[TURN:.*]] = arith.minui
  // CHECK-NEXT:  %[[PART:.*]] = arith.muli %[[TURN]], %[[QUARTER]]
  // CHECK-NEXT:  %[[NEXT:.*]] = arith.addi %panel, %[[PANEL]]
  // CHECK-NEXT:  %[[AHEAD:.*]] = arith.addi %[[NEXT]], %[[PART]]
  // CHECK-NEXT:  kernel.contract {{.*}} fetching %[[AHEAD]] in 4
  func.func private @reused(%w: memref<65536xi8>, %panel: index, %rows: index) {
    %c0 = arith.constant 0 : index
    %c4 = arith.constant 4 : index
    %c32 = arith.constant 32 : index
    %c256 = arith.constant 256 : index
    %x = memref.alloca() : memref<4096xi8>
    %sums = memref.alloca() : memref<32xi32>
    scf.for %row = %c0 to %rows step %c4 {
      kernel.contract "vpdpbusd" %x[%row, %row, %row, %row], %w[%panel] over [%c256] by [%c4], [%c32]
        into %sums[%c0] columns 8 stride 8 : memref<4096xi8>, memref<65536xi8>, memref<32xi32>
    }
    return
  }

  // A few weights are not worth it.
  // CHECK-LABEL: func.func private @few(
  // CHECK-NOT:   fetching
  func.func private @few(%w: memref<8192xi8>, %panel: index, %rows: index) {
    %c0 = arith.constant 0 : index
    %c4 = arith.constant 4 : index
    %c32 = arith.constant 32 : index
    %c256 = arith.constant 256 : index
    %x = memref.alloca() : memref<4096xi8>
    %sums = memref.alloca() : memref<32xi32>
    scf.for %row = %c0 to %rows step %c4 {
      kernel.contract "vpdpbusd" %x[%row], %w[%panel] over [%c256] by [%c4], [%c32]
        into %sums[%c0] columns 8 stride 8 : memref<4096xi8>, memref<8192xi8>, memref<32xi32>
    }
    return
  }

  func.func @main() {
    return
  }
}
