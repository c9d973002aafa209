// RUN: qopt %s -p convert-loops-to-llvm | filecheck %s

builtin.module attributes {
  qnnc.stage = "loops", qnnc.target = "x86-avxvnni", qnnc.arena_bytes = 0,
  qnnc.signature = (tensor<32xui8>) -> tensor<8xi32>
} {
  // The lhs is repeated as one word, and the loop's values become a block's arguments.
  // CHECK-LABEL: llvm.func internal @dot(
  // CHECK:       llvm.br ^[[TEST:bb[0-9]+]](
  // CHECK-NEXT:  ^[[TEST]](%{{.*}}: i64, %{{.*}}: vector<8xi32>):
  // CHECK-NEXT:  llvm.icmp "slt"
  // CHECK:       llvm.bitcast {{.*}} : vector<4xi8> to i32
  // CHECK:       llvm.call_intrinsic "llvm.x86.avx512.vpdpbusd.256"
  // CHECK:       llvm.br ^[[TEST]](
  // CHECK-LABEL: llvm.func internal @dot.task(
  func.func private @dot(%x: memref<32xi8>, %y: memref<8xi32>, %task: index) {
    %c0 = arith.constant 0 : index
    %c4 = arith.constant 4 : index
    %c32 = arith.constant 32 : index
    %zeros = arith.constant dense<0> : vector<8xi32>
    %ones = arith.constant dense<1> : vector<32xi8>
    %total = scf.for %k = %c0 to %c32 step %c4 iter_args(%sums = %zeros) -> (vector<8xi32>) {
      %word = vector.load %x[%k] : memref<32xi8>, vector<4xi8>
      %more = kernel.dot "vpdpbusd" %sums, %word, %ones : (vector<8xi32>, vector<4xi8>, vector<32xi8>) -> vector<8xi32>
      scf.yield %more : vector<8xi32>
    }
    vector.store %total, %y[%c0] : memref<8xi32>, vector<8xi32>
    return
  }

  // A launch may stand inside a loop of the plan.
  // CHECK-LABEL: llvm.func @qnnc_run(
  // CHECK:       llvm.cond_br
  // CHECK:       llvm.mlir.addressof @dot.task
  // CHECK-NEXT:  llvm.call @qnnc_launch(
  // CHECK:       llvm.br
  // CHECK:       llvm.return
  func.func @main(%arena: memref<0xi8>, %weights: memref<1xi8>, %x: memref<32xi8>, %y: memref<32xi8>) {
    %c0 = arith.constant 0 : index
    %c1 = arith.constant 1 : index
    %c2 = arith.constant 2 : index
    %sums = memref.view %y[%c0][] : memref<32xi8> to memref<8xi32>
    scf.for %step = %c0 to %c2 step %c1 {
      kernel.launch @dot[%c1] (%x, %sums) : memref<32xi8>, memref<8xi32>
    }
    return
  }
}
