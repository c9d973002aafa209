// RUN: qopt %S/../Inputs/selection.mlir --target x86-avx2 --stop-after loops | filecheck %s
// RUN: qopt %S/../Inputs/selection.mlir --target x86-avx2 --stop-after llvm \
// RUN:   | filecheck %s --check-prefix=LLVM

// An entry sinks through the heap, and a vector skips the keys that cannot enter it.
// CHECK-LABEL: func.func private @top_k_0(
// CHECK:       scf.while
// CHECK:       kernel.compare "sgt" {{.*}} : vector<16xi32>
// CHECK-NEXT:  vector.bitcast {{.*}} : vector<16xi1> to vector<1xi16>

// A candidate meets eight kept boxes at once.
// CHECK-LABEL: func.func private @suppress_1(
// CHECK:       arith.divf {{.*}} : vector<8xf32>
// CHECK-NEXT:  vector.broadcast
// CHECK-NEXT:  kernel.compare "ogt"

// Each class is a task.
// CHECK-LABEL: func.func @main(
// CHECK:       %[[CLASSES:.*]] = arith.constant 3 : index
// CHECK:       kernel.launch @suppress_1[%[[CLASSES]]]
// CHECK:       kernel.launch @list_kept_2[

// LLVM-NOT:    scf.
// LLVM:        llvm.func @qnnc_run(
