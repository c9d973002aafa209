func.func @main(%boxes: tensor<1x50x4xf32>, %scores: tensor<1x3x50xf32>)
    -> (tensor<1x3x5xi64>, tensor<1x3x5xi64>, tensor<30x3xi64>, tensor<i64>) {
  %best = nn.top_k 5 of %scores over 2 : (tensor<1x3x50xf32>) -> tensor<1x3x5xi64>
  %worst = nn.top_k 5 smallest of %scores over 2 : (tensor<1x3x50xf32>) -> tensor<1x3x5xi64>
  %limit = arith.constant dense<10> : tensor<i64>
  %half = arith.constant dense<0.5> : tensor<f32>
  %rows, %count = nn.non_max_suppression %boxes by %scores above %half overlap %half
    limit %limit capacity 10 {node = "head"}
    : (tensor<1x50x4xf32>, tensor<1x3x50xf32>, tensor<i64>, tensor<f32>, tensor<f32>)
    -> (tensor<30x3xi64>, tensor<i64>)
  return %best, %worst, %rows, %count
    : tensor<1x3x5xi64>, tensor<1x3x5xi64>, tensor<30x3xi64>, tensor<i64>
}
