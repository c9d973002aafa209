// RUN: %plain --stop-after linalg | qopt -p bufferize-to-arena | filecheck %s
// RUN: qopt %layers -p convert-qnn-to-linalg,bufferize-to-arena --verify-diagnostics | filecheck %s --check-prefix=EARLY

// EARLY: error: {{.*}} is in no kernel; run outline-kernels first

// Three tensors of 6272 bytes, of which only two are ever alive together.
// CHECK:       qnnc.arena_bytes = 12544

// The epilogue writes inside the padded tensor, and two boxes cover the border.
// CHECK-LABEL: func.func private @dot_1(
// CHECK:       %[[INSIDE:.*]] = memref.reinterpret_cast {{.*}} offset: [240], sizes: [1, 12, 12, 16], strides: [3136, 224, 16, 1]
// CHECK:       outs(%[[INSIDE]] :
// CHECK:       offset: [0], sizes: [1, 2, 14, 16], strides: [3136, 2912, 16, 1]
// CHECK:       offset: [224], sizes: [1, 12, 2, 16], strides: [3136, 224, 208, 1]

// CHECK:       memref.global{{.*}}weights
// CHECK-LABEL: func.func @main(%arena: memref<12544xi8>, %weights: memref<{{[0-9]+}}xi8>, %0: memref<2304xi8>, %1: memref<2304xi8>)
// CHECK-NOT:   tensor
// CHECK:       memref.view %arena
