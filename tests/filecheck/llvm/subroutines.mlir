// RUN: qopt %s -p convert-loops-to-llvm | filecheck %s

// A subroutine is not launched, so it needs no function for the thread pool. Other parts link to it.
// CHECK:     llvm.func @clear(%{{.*}}: !llvm.ptr {llvm.noalias}, %{{.*}}: i64)
// CHECK-NOT: @clear.task
// CHECK:     llvm.func internal @kernel(%[[Y:.*]]: !llvm.ptr {llvm.noalias}, %[[TASK:.*]]: i64)
// CHECK-NEXT: llvm.call @clear(%[[Y]], %[[TASK]])
builtin.module attributes {
  qnnc.stage = "loops", qnnc.target = "x86-avx2", qnnc.arena_bytes = 0,
  qnnc.signature = () -> tensor<4xi8>
} {
  func.func private @clear(%buffer: memref<?xi8>, %place: index) attributes {qnnc.subroutine} {
    %zero = arith.constant 0 : i8
    memref.store %zero, %buffer[%place] : memref<?xi8>
    return
  }
  func.func private @kernel(%y: memref<4xi8>, %task: index) {
    %buffer = "memref.cast"(%y) : (memref<4xi8>) -> memref<?xi8>
    func.call @clear(%buffer, %task) : (memref<?xi8>, index) -> ()
    return
  }
  func.func @main(%arena: memref<0xi8>, %weights: memref<0xi8>, %y: memref<4xi8>) {
    return
  }
}
