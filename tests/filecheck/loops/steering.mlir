// RUN: qopt %steered --target generic --stop-after loops | filecheck %s

// The arena's size follows from the rooms, s3 on, so no offset moves while a run decides its sizes.
// CHECK:      qnnc.arena_bytes = "{{[^"]*}}s3
// CHECK-LABEL: @main(%sizes: memref<9xi64>, %arena: memref<?xi8>,

// Both branches write to one place, and yield nothing.
// CHECK:      scf.if %{{[0-9]+}} {
// CHECK:        cf.assert {{.*}}, "1: room"
// CHECK:        memref.view %arena
// CHECK:        %[[THEN:.*]] = memref.view %arena[%[[PLACE:[0-9]+]]]
// CHECK:        kernel.launch {{.*}}, %[[THEN]]) :
// CHECK-NEXT: } else {
// CHECK:        %[[ELSE:.*]] = memref.view %arena[%[[PLACE]]]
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
