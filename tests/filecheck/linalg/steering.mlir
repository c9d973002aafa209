// RUN: qopt %steered --target generic -p convert-qnn-to-linalg | filecheck %s
// RUN: qopt %steered --target generic --stop-after linalg | filecheck %s --check-prefix=KERNELS

// CHECK:      qnnc.decided = {{\[}}["kept_or_0", "4"], ["either_or_0", ""], ["step_or_0", "3"]]
// CHECK-SAME: qnnc.checks = {{.*}}["it keeps too many"]

// Three sizes, their rooms, and the fault, the stray index and the flag that stops a loop.
// CHECK:      @main(%sizes: memref<9xi64>,

// A decided size is stored, and then held against its range and its room.
// CHECK:      tensor.extract %count[]
// CHECK:      memref.store {{.*}}, %sizes
// CHECK:      cf.assert {{.*}}, "3: a size must be from 0 to
// CHECK:      cf.assert {{.*}}, "1: room"
// CHECK:      cf.assert {{.*}}, "4: it keeps too many"

// Each branch sets the size of the result, before it makes that.
// CHECK:      tensor.extract %flag[]
// CHECK:      scf.if {{.*}} -> (tensor<?xf32, ["s1_or_0"]>) {
// CHECK:        memref.store {{.*}}, %sizes
// CHECK:        cf.assert {{.*}}, "1: room"
// CHECK:        tensor.extract_slice %x
// CHECK:        tensor.cast {{.*}} : tensor<?xf32, ["s0_or_0"]> to tensor<?xf32, ["s1_or_0"]>
// CHECK:      } else {
// CHECK:        memref.store {{.*}}, %sizes
// CHECK:        cf.assert {{.*}}, "1: room"
// CHECK-NEXT:   tensor.cast %x : tensor<4xf32> to tensor<?xf32, ["s1_or_0"]>

// The loop carries the stack of rows too, and each step first looks whether it is to stop.
// CHECK:      scf.while {{.*}} -> (tensor<4xf32>, tensor<3x4xf32>) {
// CHECK:        %[[GOES_ON:.*]] = arith.cmpi slt
// CHECK-NEXT:   scf.condition(%[[GOES_ON]])
// CHECK:      (%[[VALUE:.*]]: tensor<4xf32>, %[[STACK:.*]]: tensor<3x4xf32>):
// CHECK-NOT:    linalg.generic
// CHECK:        cf.assert {{.*}}, "2: stopped"
// CHECK:        %[[NEXT:.*]] = linalg.generic {{.*}} ins(%[[VALUE]], %x :
// CHECK:        memref.store {{.*}}, %sizes
// CHECK:        %[[FULLER:.*]] = tensor.insert_slice {{.*}} into %[[STACK]]
// CHECK-NEXT:   scf.yield %[[NEXT]], %[[FULLER]] :

// A kernel within the block writes whatever a branch yields, even an input.
// KERNELS-LABEL: @main(
// KERNELS-NOT:  linalg.generic
// KERNELS:      } else {
// KERNELS:        %[[CAST:.*]] = tensor.cast %x
// KERNELS-NEXT:   %[[COPY:.*]] = func.call @{{.*}}(%sizes, %[[CAST]])
// KERNELS-NEXT:   scf.yield %[[COPY]] :

// A loop overwrites what it carries. So it starts on a copy, and that write ends each step.
// KERNELS:      %[[FIRST:.*]] = func.call @{{.*}}(%sizes, %x)
// KERNELS-NEXT: scf.while (%{{.*}} = %[[FIRST]],
// KERNELS:      (%[[VALUE:.*]]: tensor<4xf32>, %[[STACK:.*]]: tensor<3x4xf32>):
// KERNELS-NOT:    linalg.generic
// KERNELS:        %[[FULLER:.*]] = func.call @{{.*}}, %[[STACK]])
// KERNELS-NEXT:   %[[NEXT:.*]] = func.call
// KERNELS-NEXT:   scf.yield %[[NEXT]], %[[FULLER]] :
