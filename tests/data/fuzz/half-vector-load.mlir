func.func @main(%x: tensor<1x16xi32>) -> tensor<1x1xi64> {
  %0 = nn.argmax %x over 1 : (tensor<1x16xi32>) -> tensor<1x1xi64>
  func.return %0 : tensor<1x1xi64>
}
