// RUN: qopt %s -p convert-gpu-to-llvm | filecheck %s

// An index is 32 bits, shared memory is a global, and the plan stays as it is.
// CHECK:      llvm.mlir.global internal @swap_shared_0() {{.*}}addr_space = 3
// CHECK:      llvm.func @swap(%{{.*}}: !llvm.ptr<1>
// CHECK:      llvm.call_intrinsic "llvm.nvvm.read.ptx.sreg.tid.x"() : () -> i32
// CHECK:      llvm.call_intrinsic "llvm.nvvm.barrier.cta.sync.aligned.all"
// CHECK:      llvm.xor {{.*}} : i32
// CHECK:      kernel.launch @swap
builtin.module attributes {qnnc.stage = "loops", qnnc.target = "cuda-sm80", qnnc.arena_bytes = 0} {
  func.func private @swap(%x: memref<128xi32>) {
    %shared = memref.alloca() : memref<128xi32, 3>
    %thread = "gpu.thread_id"() <{dimension = #gpu<dim x>}> : () -> index
    %own = memref.load %x[%thread] : memref<128xi32>
    memref.store %own, %shared[%thread] : memref<128xi32, 3>
    "gpu.barrier"() : () -> ()
    %c1 = arith.constant 1 : index
    %other = arith.xori %thread, %c1 : index
    %theirs = memref.load %shared[%other] : memref<128xi32, 3>
    memref.store %theirs, %x[%thread] : memref<128xi32>
    return
  }
  func.func @main(%x: memref<128xi32>) {
    %c1 = arith.constant 1 : index
    kernel.launch @swap[%c1] (%x) : memref<128xi32>
    return
  }
}
