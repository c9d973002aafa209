// RUN: qopt %layers --target x86-avx2 --stop-after linalg | filecheck %s

// A reduction, its epilogue and the padding for the next layer make one kernel.
// CHECK-LABEL: func.func private @dot_1(
// CHECK:       "reduction"
// CHECK:       linalg.generic
// CHECK:       tensor.pad
// CHECK-LABEL: func.func private @dot_2(

// Layers that differ only in their constants share it.
// CHECK-LABEL: func.func @main(
// CHECK-NOT:   linalg
// CHECK:       func.call @map_0(
// CHECK:       func.call @dot_1({{.*}} {node = "first"}
// CHECK:       func.call @dot_1({{.*}} {node = "second"}
// CHECK:       func.call @dot_2({{.*}} {node = "third"}
