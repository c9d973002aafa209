// RUN: qopt %s -p vectorize | filecheck %s

builtin.module attributes {qnnc.stage = "linalg", qnnc.target = "x86-avx2", qnnc.arena_bytes = 0} {
  // Of 21 columns, 16 are two whole vectors, and the edge gets a shorter one.
  // CHECK-LABEL: func.func private @rows(
  // CHECK-NOT:   memref.reinterpret_cast
  // CHECK:       scf.for %{{.*}} = %first to %end
  // CHECK:       scf.for
  // CHECK:       vector.load %x{{.*}} vector<8xi32>
  // CHECK-NEXT:  kernel.cast "sitofp" {{.*}} to vector<8xf32>
  // CHECK:       vector.store {{.*}}, %y{{.*}} vector<8xf32>
  // CHECK:       vector.load %x{{.*}} vector<5xi32>
  // CHECK-NEXT:  vector.shuffle {{.*}} [0, 1, 2, 3, 4, 0, 1, 2]
  // CHECK:       vector.store {{.*}}, %y{{.*}} vector<5xf32>
  func.func private @rows(%x: memref<84xi32>, %y: memref<84xf32>, %first: index, %end: index) {
    %in = memref.reinterpret_cast %x to offset: [0], sizes: [4, 21], strides: [21, 1] : memref<84xi32> to memref<4x21xi32>
    %out = memref.reinterpret_cast %y to offset: [0], sizes: [4, 21], strides: [21, 1] : memref<84xf32> to memref<4x21xf32>
    %c0 = arith.constant 0 : index
    %c21 = arith.constant 21 : index
    kernel.block rows [0] %first to %end columns [1] %c0 to %c21 size [4, 24] lanes 8 {
      linalg.generic {indexing_maps = [affine_map<(i, j) -> (i, j)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
          ins(%in : memref<4x21xi32>) outs(%out : memref<4x21xf32>) {
      ^bb0(%a: i32, %old: f32):
        %0 = arith.sitofp %a : i32 to f32
        linalg.yield %0 : f32
      }
    }
    return
  }

  // CHECK-LABEL: func.func private @any_above(
  // CHECK-NOT:   scf.for
  // CHECK:       %[[KEYS:.*]] = vector.load %keys[%start] : memref<64xi32>, vector<8xi32>
  // CHECK-NEXT:  %[[BARS:.*]] = vector.broadcast %bar
  // CHECK-NEXT:  kernel.compare "sgt" %[[KEYS]], %[[BARS]]
  func.func private @any_above(%keys: memref<64xi32>, %start: index, %bar: i32) -> i1 {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c8 = arith.constant 8 : index
    %false = arith.constant false
    %any = scf.for %lane = %c0 to %c8 step %c1 iter_args(%found = %false) -> (i1) {
      %place = arith.addi %start, %lane : index
      %key = memref.load %keys[%place] : memref<64xi32>
      %is_above = arith.cmpi sgt, %key, %bar : i32
      %either = arith.ori %found, %is_above : i1
      scf.yield %either : i1
    }
    return %any : i1
  }

  func.func @main() {
    return
  }
}
