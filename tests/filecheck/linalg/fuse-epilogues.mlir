// RUN: qopt %s -p fuse-epilogues | filecheck %s

// One nest is left, which reads %x once and keeps the narrowing in between.
// CHECK:      linalg.generic {{.*}} ins(%x : tensor<8xi32>)
// CHECK-NEXT: ^bb0(%[[X:.*]]: i32, %{{.*}}: i32):
// CHECK-NEXT: %[[NARROW:.*]] = arith.trunci %[[X]]
// CHECK-NEXT: %[[WIDE:.*]] = arith.extsi %[[NARROW]]
// CHECK-NEXT: arith.subi %[[X]], %[[WIDE]]
// CHECK-NOT:  linalg.generic
#same = affine_map<(i) -> (i)>
builtin.module attributes {qnnc.stage = "linalg"} {
  func.func @main(%x: tensor<8xi32>) -> tensor<8xi32> {
    %bytes = tensor.empty() : tensor<8xi8>
    %low = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
        ins(%x : tensor<8xi32>) outs(%bytes : tensor<8xi8>) {
    ^bb0(%a: i32, %out: i8):
      %0 = arith.trunci %a : i32 to i8
      linalg.yield %0 : i8
    } -> tensor<8xi8>
    %words = tensor.empty() : tensor<8xi32>
    %rest = linalg.generic {indexing_maps = [#same, #same, #same], iterator_types = ["parallel"]}
        ins(%x, %low : tensor<8xi32>, tensor<8xi8>) outs(%words : tensor<8xi32>) {
    ^bb0(%a: i32, %b: i8, %out: i32):
      %0 = arith.extsi %b : i8 to i32
      %1 = arith.subi %a, %0 : i32
      linalg.yield %1 : i32
    } -> tensor<8xi32>
    return %rest : tensor<8xi32>
  }
}
