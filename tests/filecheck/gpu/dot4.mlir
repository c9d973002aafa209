// One schedule, spelt for three platforms.
// RUN: qopt %layers --target cuda-sm61 --stop-after loops -o %t.mlir
// RUN: filecheck %s --check-prefix=LOOPS < %t.mlir
// RUN: qopt %t.mlir -t llvm | filecheck %s --check-prefix=NVVM
// RUN: qopt %t.mlir -t ptx | filecheck %s --check-prefix=PTX
// RUN: qopt %layers --target rocm-gfx906 -t asm | filecheck %s --check-prefix=ROCM
// RUN: qopt %layers --target vulkan -t wgsl | filecheck %s --check-prefix=WGSL

// The next step is loaded before this one is multiplied, and stored after.
// LOOPS-LABEL:   func.func private @dot_1(
// LOOPS:         scf.for {{.*}} iter_args
// LOOPS-NEXT:    "gpu.barrier"
// LOOPS-COUNT-2: vector.load {{.*}} {aligned_to = 16 : i64} : memref<{{[0-9]+}}xi8>, vector<16xi8>
// LOOPS:         scf.for {{.*}} iter_args
// LOOPS:         vector.load %shared{{.*}} vector<4xi32>
// LOOPS-COUNT-4: kernel.dot_words "dp4a.u8.s8" [%{{[0-9]+}}], [%{{[0-9]+}}], [%{{[0-9]+}}] : i32
// LOOPS:         vector.store %{{.*}}, %shared{{.*}} vector<4xi32>

// NVVM: call i32 @llvm.nvvm.idp4a.u.s(i32

// PTX:     .target sm_61
// PTX:     .visible .entry dot_1(
// PTX-DAG: ld.global.nc.v4.b32
// PTX-DAG: ld.shared.v4.b32
// PTX-DAG: dp4a.u32.s32
// PTX-DAG: bar.sync 0;

// ROCM:     .amdgcn_target "amdgcn-amd-amdhsa--gfx906"
// ROCM-DAG: ds_read_b128
// ROCM-DAG: v_dot4_i32_i8
// ROCM-DAG: s_barrier

// WGSL: var<workgroup>
// WGSL: @compute @workgroup_size(128)
// WGSL: workgroupBarrier();
// WGSL: dot4I8Packed(

// RUN: not qopt %layers --target generic -t ptx 2>&1 | filecheck %s --check-prefix=NO-PTX
// NO-PTX: error: ptx needs a CUDA target such as cuda-sm80, not generic
// RUN: not qopt %layers --target vulkan -t llvm 2>&1 | filecheck %s --check-prefix=NO-LLVM
// NO-LLVM: error: vulkan is printed as wgsl, not as llvm
