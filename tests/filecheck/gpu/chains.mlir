// RUN: qopt %s --target cuda-sm80 --stop-after linalg -o %t.mlir
// RUN: filecheck %s --check-prefix CHAINED < %t.mlir
// RUN: qopt %t.mlir -p bufferize-to-arena,form-tasks | filecheck %s --check-prefix TASKS
// RUN: qopt %t.mlir --stop-after loops | filecheck %s --check-prefix LOOPS
// RUN: qopt %t.mlir -t llvm | filecheck %s --check-prefix NVVM
// RUN: qopt %s --target vulkan -t wgsl | filecheck %s --check-prefix WGSL

// The weighted values are one result. The other is the shares, which a product must copy.
// CHAINED:      func.func private @chain_{{.*}} -> (tensor<2x40x40xf32>, tensor<2x40x16xf32>)

// Sixteen rows of the scores and of their powers stay in shared memory, 48 floats apart.
// TASKS-LABEL:   func.func private @chain_
// TASKS-COUNT-2: memref.alloca() {{.*}} : memref<768xf32, 3 : i64>
// TASKS:         kernel.block
// TASKS:         implementation = "fma"
// TASKS:         "gpu.barrier"
// TASKS:         implementation = "rows"
// TASKS:         "gpu.barrier"

// All its layers take turns in one workspace.
// LOOPS-LABEL: func.func private @chain_
// LOOPS:       qnnc.workspace
// LOOPS-NOT:   qnnc.workspace
// LOOPS:       vector.fma
// LOOPS-NOT:   qnnc.workspace

// The shares pass from thread to thread, across a barrier.
// NVVM: @chain_{{.*}} noalias %{{[^,]*}}, ptr addrspace(1) %{{[^,]*}}, ptr addrspace(1) noalias
// WGSL: workgroupBarrier(); storageBarrier();
func.func @main(%q: tensor<2x40x16xf32>, %k: tensor<2x16x40xf32>, %v: tensor<2x40x16xf32>) -> tensor<2x40x16xf32> {
  %scores = nn.batch_matmul %q, %k : (tensor<2x40x16xf32>, tensor<2x16x40xf32>) -> tensor<2x40x40xf32>
  %shares = nn.softmax %scores over 2 : (tensor<2x40x40xf32>) -> tensor<2x40x40xf32>
  %y = nn.batch_matmul %shares, %v : (tensor<2x40x40xf32>, tensor<2x40x16xf32>) -> tensor<2x40x16xf32>
  return %y : tensor<2x40x16xf32>
}
