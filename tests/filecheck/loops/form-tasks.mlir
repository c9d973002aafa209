// RUN: qopt %s --target x86-avx2 -p form-tasks | filecheck %s
// RUN: qopt %s --target cuda-sm80 -p form-tasks | filecheck %s --check-prefix=GPU

// Both loops count columns, as one run. Each task has some microseconds of work.
// CHECK:      func.func private @square({{.*}}, %task: index) {
// CHECK:      kernel.block rows [] {{.*}} columns [0, 1] %{{.*}} to %{{.*}} size [1, 24992] lanes 16 {
// CHECK-NEXT: linalg.generic
// CHECK:      %[[TASKS:.*]] = arith.constant 3 : index
// CHECK:      kernel.launch @square[%[[TASKS]]] (%x, %y) {node = "layer"}

// On a GPU each thread has one vector, and the tasks are blocks of 128 threads.
// GPU-DAG:    gpu.block_id
// GPU-DAG:    gpu.thread_id
// GPU:        kernel.block {{.*}} size [1, 4] lanes 4 {
// GPU:        %[[TASKS:.*]] = arith.constant 128 : index
// GPU:        kernel.launch @square[%[[TASKS]]]
#same = affine_map<(i, j) -> (i, j)>
builtin.module attributes {
  qnnc.stage = "linalg", qnnc.arena_bytes = 0, qnnc.signature = (tensor<256x256xf32>) -> tensor<256x256xf32>
} {
  func.func private @square(%x: memref<65536xf32>, %y: memref<65536xf32>) {
    %in = memref.reinterpret_cast %x to offset: [0], sizes: [256, 256], strides: [256, 1] : memref<65536xf32> to memref<256x256xf32>
    %out = memref.reinterpret_cast %y to offset: [0], sizes: [256, 256], strides: [256, 1] : memref<65536xf32> to memref<256x256xf32>
    linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel", "parallel"]}
        ins(%in : memref<256x256xf32>) outs(%out : memref<256x256xf32>) {
    ^bb0(%a: f32, %old: f32):
      %0 = arith.mulf %a, %a : f32
      linalg.yield %0 : f32
    }
    return
  }
  func.func @main(%x: memref<65536xf32>, %y: memref<65536xf32>) {
    func.call @square(%x, %y) {node = "layer"} : (memref<65536xf32>, memref<65536xf32>) -> ()
    return
  }
}
