// RUN: qopt %s --target x86-avx2 --stop-after linalg -o %t.mlir && filecheck %s < %t.mlir
// RUN: qopt %t.mlir --stop-after loops | filecheck %s --check-prefix=LOOPS

// The scores, the four steps of the softmax and the weighted values are one kernel with one result.
// CHECK-LABEL: func.func private @chain_{{[0-9]+}}({{.*}}) -> tensor<4x50x32xf32> {
// CHECK-NEXT:  func.call @dot_
// CHECK-NEXT:  func.call @reduce_
// CHECK-NEXT:  func.call @map_
// CHECK-NEXT:  func.call @reduce_
// CHECK-NEXT:  func.call @map_
// CHECK-NEXT:  func.call @dot_
// CHECK-NEXT:  return

// Only packing the keys and the values comes before it.
// CHECK-LABEL: func.func @main(
// CHECK-NOT:   tensor<4x50x64xf32>
// CHECK:       func.call @chain_
// CHECK-NEXT:  return

// Fifteen rows of scores exist at a time, on the stack. The arena holds the packed operands.
// LOOPS:       qnnc.arena_bytes = 65536
// LOOPS-NOT:   @dot_
// LOOPS-LABEL: func.func private @chain_
// LOOPS:       memref.alloca() {{.*}} : memref<960xf32>
func.func @main(%q: tensor<4x50x32xf32>, %k: tensor<4x32x64xf32>, %v: tensor<4x64x32xf32>)
    -> tensor<4x50x32xf32> {
  %scores = nn.batch_matmul %q, %k : (tensor<4x50x32xf32>, tensor<4x32x64xf32>) -> tensor<4x50x64xf32>
  %weights = nn.softmax %scores over 2 : (tensor<4x50x64xf32>) -> tensor<4x50x64xf32>
  %y = nn.batch_matmul %weights, %v : (tensor<4x50x64xf32>, tensor<4x64x32xf32>) -> tensor<4x50x32xf32>
  return %y : tensor<4x50x32xf32>
}
