builtin.module attributes {qnnc.stage = "qnn", qnnc.inputs = ["x0"], qnnc.outputs = ["output"]} {
  func.func @main(%0: tensor<1x1x1x1xui8>) -> tensor<1x1x1x1xui8> {
    %1 = arith.constant dense<128> : tensor<ui8>
    %2 = arith.constant dense<0.0377990417> : tensor<f32>
    %3 = arith.constant dense<255> : tensor<ui8>
    %4 = arith.constant dense<0.00591677846> : tensor<f32>
    %5 = qnn.requantize %0 from(%2, %1) to(%4, %3) rounding "upward" : (tensor<1x1x1x1xui8>, tensor<f32>, tensor<ui8>, tensor<f32>, tensor<ui8>) -> tensor<1x1x1x1xui8>
    func.return %5 : tensor<1x1x1x1xui8>
  }
}
