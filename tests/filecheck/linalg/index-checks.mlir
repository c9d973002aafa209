// RUN: qopt %s -p convert-qnn-to-linalg | filecheck %s

func.func @main(%x: tensor<?xf32, ["n"]>, %i: tensor<2x3xi32>) -> tensor<2x3xf32> {
  %first = nn.sizes ["-n"] : tensor<i64>
  %last = nn.sizes ["n - 1"] : tensor<i64>
  %j = nn.check_indices %i from %first to %last {node = "pick"}
    : (tensor<2x3xi32>, tensor<i64>, tensor<i64>) -> tensor<2x3xi32>
  %y = nn.gather %x[%j] axis 0 : (tensor<?xf32, ["n"]>, tensor<2x3xi32>) -> tensor<2x3xf32>
  return %y : tensor<2x3xf32>
}

// The signature stays the user's, and `main` returns the stray index too.
// CHECK:      qnnc.signature = {{.*}} -> tensor<2x3xf32>,
// CHECK-SAME: qnnc.stray_indices = tensor<1xi32>
// CHECK-SAME: qnnc.index_ranges = {{\[}}["pick", "- n", "n - 1"]]
// CHECK:      func.func @main({{.*}}) -> (tensor<2x3xf32>, tensor<1xi32>)
// CHECK:      iterator_types = ["parallel", "reduction"]
// CHECK:      arith.maxui
