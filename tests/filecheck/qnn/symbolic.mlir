// RUN: %roundtrip
// RUN: qopt %s -p 'specialize-sizes{symbols=length values=5}' | filecheck %s --check-prefix=FIXED
// RUN: qopt %s -p 'specialize-sizes{symbols=length values=9}' --verify-diagnostics | filecheck %s --check-prefix=LONG
// RUN: qopt %s --target x86-avx2 --stop-after linalg | filecheck %s --check-prefix=LINALG
// RUN: qopt %s --target x86-avx2 --stop-after loops | filecheck %s --check-prefix=LOOPS

// CHECK:  nn.slice {{.*}} sizes [-1, 4] {{.*}} -> tensor<?x4xf32, ["length"]>
// CHECK:  nn.reshape {{.*}} to [-1, 4] {{.*}} -> tensor<?x4xf32, ["batch * length"]>
// CHECK:  nn.sizes ["batch", "2 * length"] : tensor<2xi64>
// CHECK:  nn.range : tensor<?xi64, ["length"]>

// FIXED:  nn.slice {{.*}} sizes [5, 4] {{.*}} -> tensor<5x4xf32>
// FIXED:  nn.reshape {{.*}} -> tensor<?x4xf32, ["5 * batch"]>
// FIXED:  nn.sizes ["batch", "10"]

// LONG:   error: the model needs length <= 8

// LINALG: qnnc.conditions = ["length <= 8",
// LINALG: linalg.index 0
// LINALG: func.func @main(%sizes: tensor<2xi64>, %x: tensor<?x?x4xf32, ["s0", "s1"]>)
// LINALG: tensor.collapse_shape

// LOOPS:  qnnc.arena_bytes = "{{.*}}64 * (({{.*}}s0 * s1 + {{.*}}) // 16){{.*}}"
// LOOPS:  func.func @main(%sizes: memref<2xi64>, %arena: memref<?xi8>
// LOOPS:  memref.load %sizes
// LOOPS:  kernel.launch {{.*}}(%sizes,
func.func @main(%x: tensor<?x?x4xf32, ["batch", "length"]>)
    -> (tensor<?x4xf32, ["batch * length"]>, tensor<2xi64>, tensor<?xi64, ["length"]>) {
  %table = arith.constant dense<1.0> : tensor<8x4xf32>
  %0 = nn.slice %table starts [0, 0] sizes [-1, 4] steps [1, 1]
    : (tensor<8x4xf32>) -> tensor<?x4xf32, ["length"]>
  %1 = nn.add %x, %0
    : (tensor<?x?x4xf32, ["batch", "length"]>, tensor<?x4xf32, ["length"]>) -> tensor<?x?x4xf32, ["batch", "length"]>
  %2 = nn.reshape %1 to [-1, 4]
    : (tensor<?x?x4xf32, ["batch", "length"]>) -> tensor<?x4xf32, ["batch * length"]>
  %3 = nn.softmax %2 over 1
    : (tensor<?x4xf32, ["batch * length"]>) -> tensor<?x4xf32, ["batch * length"]>
  %4 = nn.sizes ["batch", "2 * length"] : tensor<2xi64>
  %5 = nn.range : tensor<?xi64, ["length"]>
  return %3, %4, %5 : tensor<?x4xf32, ["batch * length"]>, tensor<2xi64>, tensor<?xi64, ["length"]>
}
