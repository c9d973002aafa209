// RUN: %python %S/../Inputs/recurrent.py %t.onnx
// RUN: qopt %t.onnx --stop-after qnn | filecheck %s

// The inputs of all the steps are multiplied at once. The loop multiplies only the state.
// CHECK:     %[[INPUTS:.*]] = nn.dense {{.*}} -> tensor<?x2x15xf32, ["steps"]>
// CHECK:     nn.loop "[[STEP:.*]]" below "steps"
// CHECK-NEXT: (%[[STATE:.*]]: tensor<2x5xf32>):
// CHECK-NEXT:  nn.slice %[[INPUTS]] {{.*}} where ["[[STEP]]"]
// CHECK-NOT:   tensor<15x6xf32>
// CHECK:       nn.dense %[[STATE]], {{.*}} -> tensor<2x15xf32>
// CHECK-NOT:   nn.dense
// CHECK:       nn.yield %[[NEW:.*]], %[[NEW]] :
// CHECK-NOT: nn.dense
