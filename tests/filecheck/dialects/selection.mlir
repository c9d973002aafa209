// RUN: %roundtrip

// CHECK-LABEL: @top_k(
// CHECK-NEXT: %best = nn.top_k 3 of %x over -1 : ({{.*}}) -> tensor<2x3xi64>
// CHECK-NEXT: %worst = nn.top_k 1 smallest of %x over 0 : ({{.*}}) -> tensor<1x9xi64>
func.func @top_k(%x: tensor<2x9xui8>) {
  %best = nn.top_k 3 of %x over -1 : (tensor<2x9xui8>) -> tensor<2x3xi64>
  %worst = nn.top_k 1 smallest of %x over 0 : (tensor<2x9xui8>) -> tensor<1x9xi64>
  return
}

// CHECK-LABEL: @non_max_suppression(
// CHECK-NEXT: nn.non_max_suppression %boxes by %scores above %t overlap %t limit %most capacity 4
// CHECK-SAME: -> (tensor<24x3xi64>, tensor<i64>)
// CHECK-NEXT: nn.non_max_suppression %boxes by %scores overlap %t limit %most capacity 9
func.func @non_max_suppression(
    %boxes: tensor<2x9x4xf32>, %scores: tensor<2x3x9xf32>, %most: tensor<i64>, %t: tensor<f32>) {
  %rows, %count = nn.non_max_suppression %boxes by %scores above %t overlap %t limit %most capacity 4
    : (tensor<2x9x4xf32>, tensor<2x3x9xf32>, tensor<i64>, tensor<f32>, tensor<f32>)
    -> (tensor<24x3xi64>, tensor<i64>)
  %all, %total = nn.non_max_suppression %boxes by %scores overlap %t limit %most capacity 9
    : (tensor<2x9x4xf32>, tensor<2x3x9xf32>, tensor<i64>, tensor<f32>)
    -> (tensor<54x3xi64>, tensor<i64>)
  return
}
