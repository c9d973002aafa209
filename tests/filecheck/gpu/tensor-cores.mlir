// RUN: qopt %layers --target cuda-sm80 --stop-after loops -o %t.mlir
// RUN: filecheck %s --check-prefix=LOOPS < %t.mlir
// RUN: qopt %t.mlir -t llvm | filecheck %s --check-prefix=NVVM
// RUN: qopt %t.mlir -t ptx | filecheck %s --check-prefix=PTX
// RUN: qopt %layers --target cuda-sm75 -t ptx | filecheck %s --check-prefix=TURING

// LOOPS:         qnnc.instruction = "mma.m16n8k32.u8.s8"
// LOOPS-LABEL:   func.func private @dot_1(
// LOOPS-DAG:     %shared = memref.alloca() {{.*}} : memref<{{[0-9]+}}xi32, 3 : i64>
// LOOPS-DAG:     %block = "gpu.block_id"
// LOOPS-DAG:     %thread = "gpu.thread_id"
// The first stages start to fill.
// LOOPS-COUNT-2: kernel.copy_async %{{.*}} of 16 from %{{.*}} to %shared
// LOOPS:         kernel.commit_copies
// Each step waits for its own stage, starts a later one, and multiplies.
// LOOPS:         scf.for {{.*}} iter_args
// LOOPS-NEXT:    kernel.await_copies 1
// LOOPS-NEXT:    "gpu.barrier"
// LOOPS-COUNT-2: kernel.copy_async
// LOOPS:         kernel.commit_copies
// LOOPS-COUNT-2: kernel.load_matrices %shared
// LOOPS-COUNT-4: kernel.dot_words "mma.m16n8k32.u8.s8"
// The sums change hands, and the epilogue stores 4 channels of this narrow tile at once.
// LOOPS:         "gpu.barrier"
// LOOPS:         vector.store %{{.*}}, %shared{{.*}} vector<2xi32>
// LOOPS:         "gpu.barrier"
// LOOPS:         arith.mulf {{.*}} : vector<4xf32>
// LOOPS:         vector.store {{.*}} {aligned_to = 4 : i64} : memref<3136xi8>, vector<4xi8>
// LOOPS-LABEL:   func.func @main(
// LOOPS-COUNT-2: kernel.launch @dot_1

// NVVM:       target triple = "nvptx64-nvidia-cuda"
// NVVM:       @dot_1_shared_0 = internal addrspace(3) global [{{[0-9]+}} x i32] undef, align 16
// NVVM:       define ptx_kernel void @dot_1(ptr addrspace(1) noalias
// NVVM:       call i32 @llvm.nvvm.read.ptx.sreg.tid.x()
// NVVM:       call void @llvm.nvvm.cp.async.cg.shared.global.16.s(ptr addrspace(3)
// NVVM:       call void @llvm.nvvm.cp.async.wait.group(i32 1)
// NVVM-NEXT:  call void @llvm.nvvm.barrier.cta.sync.aligned.all(i32 0)
// NVVM:       call { i32, i32, i32, i32 } @llvm.nvvm.ldmatrix.sync.aligned.m8n8.x4.b16(
// NVVM:       call { i32, i32, i32, i32 } @llvm.nvvm.mma.m16n8k32.row.col.u8.s8(

// PTX:       .target sm_80
// PTX:       .visible .entry dot_1(
// PTX:       .reqntid 128
// PTX-DAG:   cp.async.cg.shared.global [{{.*}}], [{{.*}}], 16
// PTX-DAG:   cp.async.wait_group 1;
// PTX-DAG:   ldmatrix.sync.aligned.m8n8.x4.shared.b16
// PTX-DAG:   mma.sync.aligned.m16n8k32.row.col.s32.u8.s8.s32
// PTX-DAG:   st.global.b32
// The residual add rounds each product, so nothing may be fused.
// PTX:       .visible .entry dot_2(
// PTX-NOT:   fma.
// PTX:       mul.rn.f32
// PTX-NOT:   fma.

// TURING:     .target sm_75
// TURING:     .visible .entry dot_1(
// TURING-NOT: cp.async
// TURING:     ldmatrix.sync.aligned.m8n8.x4.shared.b16
// TURING:     mma.sync.aligned.m8n8k16.row.col.s32.u8.s8.s32
// TURING-NOT: cp.async
