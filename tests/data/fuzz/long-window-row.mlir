builtin.module attributes {qnnc.stage = "qnn", qnnc.inputs = ["x"], qnnc.outputs = ["output"]} {
  func.func @main(%0: tensor<1x5x3x1xi16>) -> tensor<1x5x3x1xi64> {
    %1 = nn.transpose %0 by [0, 3, 1, 2] : (tensor<1x5x3x1xi16>) -> tensor<1x1x5x3xi16>
    %2 = arith.constant dense<32767> : tensor<1x1x3x3xi16>
    %3 = arith.constant dense<0> : tensor<i16>
    %4 = arith.constant dense<0> : tensor<i16>
    %5 = qnn.conv2d %1 zero_point %3, %2 zero_point %4 padding [1, 1, 1, 1] : (tensor<1x1x5x3xi16>, tensor<i16>, tensor<1x1x3x3xi16>, tensor<i16>) -> tensor<1x1x5x3xi64>
    %6 = nn.transpose %5 by [0, 2, 3, 1] : (tensor<1x1x5x3xi64>) -> tensor<1x5x3x1xi64>
    func.return %6 : tensor<1x5x3x1xi64>
  }
}
