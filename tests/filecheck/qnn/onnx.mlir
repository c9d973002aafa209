// RUN: qopt %digits | filecheck %s --check-prefix=IMPORTED
// RUN: qopt %digits --stop-after qnn | filecheck %s

// IMPORTED: qnnc.inputs = ["image"], qnnc.outputs = ["logits"]
// IMPORTED: nn.conv2d {{.*}} padding [1, 1, 1, 1] {node = "/stem/Conv"}

// Nothing is float between the first quantize and the last dequantize.
// CHECK:     qnn.quantize
// CHECK-NOT: -> tensor<{{[0-9x]*}}f32>
// CHECK:     qnn.conv2d {{.*}} {node = "/stem/Conv"}
// CHECK-NOT: -> tensor<{{[0-9x]*}}f32>
// CHECK:     qnn.add
// CHECK-NOT: -> tensor<{{[0-9x]*}}f32>
// CHECK:     qnn.avg_pool2d
// CHECK-NOT: -> tensor<{{[0-9x]*}}f32>
// CHECK:     qnn.dense
// CHECK-NOT: -> tensor<{{[0-9x]*}}f32>
// CHECK:     qnn.dequantize
// CHECK-NEXT: return
