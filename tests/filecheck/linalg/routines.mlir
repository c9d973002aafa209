// RUN: qopt %S/../Inputs/selection.mlir --target x86-avx2 --stop-after linalg | filecheck %s

// A routine is only declared. Its last results are scratch memory.
// CHECK:       func.func private @top_k_0(tensor<3x50xi32>) -> (tensor<3x5xi64>, tensor<3x5xi32>)
// CHECK-SAME:  routine = "top_k"
// CHECK-NEXT:  func.func private @suppress_1(
// CHECK-SAME:  routine = "suppress"
// CHECK-NEXT:  func.func private @list_kept_2({{.*}}) -> (tensor<30x3xi64>, tensor<i64>)

// The keys come from ordinary kernels, so the largest and the smallest share a routine.
// CHECK:       arith.bitcast {{.*}} : f32 to i32
// CHECK-LABEL: func.func @main(
// CHECK:       func.call @map_
// CHECK:       func.call @top_k_0(
// CHECK:       func.call @map_
// CHECK:       func.call @top_k_0(
// CHECK:       func.call @suppress_1({{.*}} {node = "head"}
// CHECK-NEXT:  func.call @list_kept_2({{.*}} {node = "head"}
