// RUN: qopt %steered --target generic --stop-after loops | filecheck %s
// RUN: qopt %s --target generic --stop-after loops | filecheck %s --check-prefix ARENA

// CHECK-LABEL: @main(%sizes: memref<9xi64>,
// CHECK-SAME: memref<8xi8>, %[[OUTPUT:[0-9]+]]: memref<?xi8>

// Both branches write straight to the output, and yield nothing.
// CHECK:      scf.if %{{[0-9]+}} {
// CHECK:        cf.assert {{.*}}, "1: room"
// CHECK-NOT:    kernel.launch
// CHECK:        %[[THEN:.*]] = memref.view %[[OUTPUT]][
// CHECK:        kernel.launch {{.*}}, %[[THEN]]) :
// CHECK-NEXT: } else {
// CHECK:        %[[ELSE:.*]] = memref.view %[[OUTPUT]][
// CHECK:        kernel.launch {{.*}}, %[[ELSE]]) :
// CHECK-NEXT: }

// The loop carries nothing but memory, and its views are made before it starts.
// CHECK:      kernel.launch {{.*}}, %[[CARRIED:[0-9]+]]) :
// CHECK:      scf.while () : () -> () {
// CHECK-NOT:    memref.view
// CHECK:        cf.assert {{.*}}, "2: stopped"
// CHECK-NEXT:   kernel.launch {{.*}} (%sizes, %[[CARRIED]], {{.*}}, %[[NEXT:[0-9]+]]) :
// CHECK-NOT:    memref.view
// CHECK:        kernel.launch {{.*}} (%sizes, %[[CARRIED]], %[[STACK:[0-9]+]], %[[STACK]]) :
// CHECK-NEXT:   kernel.launch {{.*}} (%sizes, %[[NEXT]], %[[CARRIED]]) :
// CHECK-NEXT:   scf.yield

// The arena's size follows from the room, s1, so no offset moves while a run decides its sizes.
// ARENA: qnnc.arena_bytes = "{{[^"]*}}s1
!kept = tensor<?xf32, ["kept_or_0"]>
func.func @main(%x: tensor<f32>, %count: tensor<i64>) -> tensor<1xf32> {
  nn.decide_size "kept_or_0" = %count : tensor<i64>
  %many = nn.broadcast %x to [-1] : (tensor<f32>) -> !kept
  %sum = nn.reduce_sum %many over [0] : (!kept) -> tensor<1xf32>
  return %sum : tensor<1xf32>
}
