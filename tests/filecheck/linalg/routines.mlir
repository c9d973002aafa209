// RUN: qopt %S/../Inputs/selection.mlir --target x86-avx2 --stop-after linalg | filecheck %s

// A routine is scalar code in a loop over its tasks. Its last results are scratch memory.
// CHECK:       func.func private @top_k_0({{.*}}: tensor<150xi32>) -> (tensor<15xi64>, tensor<15xi32>) {
// CHECK:       bufferization.to_buffer
// CHECK:       scf.parallel
// CHECK:       scf.while
// CHECK:       bufferization.to_tensor
// CHECK:       func.func private @suppress_1(
// CHECK:       arith.divf {{.*}} : f32
// CHECK:       func.func private @list_kept_2({{.*}}) -> (tensor<90xi64>, tensor<1xi64>) {

// The keys come from ordinary kernels, so the largest and the smallest share a routine.
// CHECK:       arith.bitcast {{.*}} : f32 to i32
// CHECK-LABEL: func.func @main(
// CHECK:       func.call @map_
// CHECK:       func.call @top_k_0(
// CHECK:       func.call @map_
// CHECK:       func.call @top_k_0(
// CHECK:       func.call @suppress_1({{.*}} {node = "head"}
// CHECK:       func.call @list_kept_2({{.*}} {node = "head"}
