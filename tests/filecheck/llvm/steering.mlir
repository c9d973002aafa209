// RUN: qopt %steered --target generic --stop-after llvm | filecheck %s

// CHECK-LABEL: @qnnc_run(

// A check that fails leaves its number in the vector of sizes, and the plan returns.
// CHECK:      llvm.icmp "sle"
// CHECK-NEXT: llvm.cond_br %{{.*}}, ^[[HOLDS:.*]], ^[[FAILS:.*]]
// CHECK-NEXT: ^[[FAILS]]:
// CHECK-NEXT:   %[[THREE:.*]] = llvm.mlir.constant(3)
// CHECK-NEXT:   llvm.store %[[THREE]], %[[FAULT:[0-9]+]]
// CHECK-NEXT:   llvm.mlir.constant(0 : i32)
// CHECK-NEXT:   llvm.return
// CHECK-NEXT: ^[[HOLDS]]:

// Each step of the loop reads the flag that stops it.
// CHECK:      llvm.icmp "slt"
// CHECK:      llvm.load
// CHECK:      llvm.icmp "eq"
// CHECK:        %[[TWO:.*]] = llvm.mlir.constant(2)
// CHECK-NEXT:   llvm.store %[[TWO]], %[[FAULT]]
// CHECK:      llvm.call @qnnc_launch
