// RUN: qopt %s -p branch-on-sizes | filecheck %s
// RUN: qopt %s -p branch-on-sizes,outline-kernels,bufferize-to-arena | filecheck %s --check-prefix=PLAN

// Each way has an epilogue of its own.
// CHECK:      %[[SUMS:.*]] = linalg.generic {{.*}}implementation = "rows"
// CHECK:      %[[USUAL:.*]] = linalg.generic {{.*}} ins(%[[SUMS]] :
// CHECK:      %[[OTHER_SUMS:.*]] = linalg.generic {{.*}}implementation = "loops"
// CHECK:      %[[OTHER:.*]] = linalg.generic {{.*}} ins(%[[OTHER_SUMS]] :
// CHECK:      %[[LIMIT:.*]] = arith.constant 100 : index
// CHECK:      %[[SMALL:.*]] = arith.cmpi ult, %{{.*}}, %[[LIMIT]]
// CHECK:      arith.select %[[SMALL]], %[[OTHER]], %[[USUAL]]

// Only one of them runs, and both write the model's output.
// PLAN:       func.func @main
// PLAN:       scf.if
// PLAN-NEXT:  } else {
// PLAN-NEXT:  func.call @reduce_0(%sizes, %[[X:.*]], %[[Y:.*]]) :
// PLAN:       scf.if
// PLAN-NEXT:  func.call @reduce_1(%sizes, %[[X]], %[[Y]]) :
!rows = tensor<?x32xi32, ["s0"]>
!sums = tensor<?xi32, ["s0"]>
#same = affine_map<(i) -> (i)>
builtin.module attributes {qnnc.stage = "linalg", qnnc.signature = (tensor<?x32xi32, ["n"]>) -> tensor<?xi32, ["n"]>} {
  func.func @main(%sizes: tensor<1xi64>, %x: !rows) -> !sums {
    %first = arith.constant 0 : index
    %size = tensor.extract %sizes[%first] : tensor<1xi64>
    %n = arith.index_cast %size : i64 to index
    %empty = tensor.empty(%n) : !sums
    %zero = arith.constant 0 : i32
    %zeros = linalg.fill ins(%zero : i32) outs(%empty : !sums) -> !sums
    %sums = linalg.generic {indexing_maps = [affine_map<(i, k) -> (i, k)>, affine_map<(i, k) -> (i)>], iterator_types = ["parallel", "reduction"]}
        ins(%x : !rows) outs(%zeros : !sums)
        attrs = {implementation = "rows", when_small = {implementation = "loops", below = 100 : i64}} {
    ^bb0(%a: i32, %total: i32):
      %0 = arith.addi %total, %a : i32
      linalg.yield %0 : i32
    } -> !sums
    %y = linalg.generic {indexing_maps = [#same, #same], iterator_types = ["parallel"]}
        ins(%sums : !sums) outs(%empty : !sums) {
    ^bb0(%a: i32, %out: i32):
      %0 = arith.muli %a, %a : i32
      linalg.yield %0 : i32
    } -> !sums
    return %y : !sums
  }
}
