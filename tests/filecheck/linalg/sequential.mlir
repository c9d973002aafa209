// RUN: qopt %s -p convert-qnn-to-linalg | filecheck %s

// Bytes are summed as words, which is the least that a thread of a GPU stores.
// CHECK:       func.func private @cumulative_sum_0({{.*}}: tensor<?xi32, ["2 * s0"]>)
// CHECK:       scf.parallel
// CHECK:       arith.addi {{.*}} : i32

// One unsigned comparison skips the indices on both sides of the rows.
// CHECK:       func.func private @scatter_1(
// CHECK:       arith.cmpi ult
// CHECK-NEXT:  scf.if
// CHECK:       arith.maximumf

// CHECK-LABEL: func.func @main(
// CHECK:       arith.extui {{.*}} : i8 to i32
// CHECK:       func.call @cumulative_sum_0(
// CHECK:       arith.trunci {{.*}} : i32 to i8
// CHECK:       linalg.index 0
// CHECK-COUNT-19: arith.xori
// CHECK:       func.call @scatter_1(
func.func @main(
    %bytes: tensor<?x2xui8, ["n"]>, %x: tensor<5x2xf32>, %rows: tensor<?xi32, ["n"]>
) -> (tensor<?x2xui8, ["n"]>, tensor<5x2xf32>) {
  %sums = nn.cumulative_sum %bytes over 0 : (tensor<?x2xui8, ["n"]>) -> tensor<?x2xui8, ["n"]>
  %noise = nn.random seed 1 : tensor<?x2xf32, ["n"]>
  %y = nn.scatter %x[%rows] "max" %noise
    : (tensor<5x2xf32>, tensor<?xi32, ["n"]>, tensor<?x2xf32, ["n"]>) -> tensor<5x2xf32>
  return %sums, %y : tensor<?x2xui8, ["n"]>, tensor<5x2xf32>
}
