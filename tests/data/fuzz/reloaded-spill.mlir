builtin.module attributes {qnnc.stage = "qnn", qnnc.inputs = ["x0", "x1"], qnnc.outputs = ["output"]} {
  func.func @main(%0: tensor<1x1x11x5xui8>, %1: tensor<1x1x11x5xui8>) -> tensor<1x1x11x5xui8> {
    %2 = arith.constant dense<142> : tensor<ui8>
    %3 = arith.constant dense<0.0377990417> : tensor<f32>
    %4 = arith.constant dense<128> : tensor<ui8>
    %5 = arith.constant dense<0.0377990417> : tensor<f32>
    %6 = arith.constant dense<137> : tensor<ui8>
    %7 = arith.constant dense<0.0874966085> : tensor<f32>
    %8 = qnn.add %0 from(%3, %2), %1 from(%5, %4) to(%7, %6) operand_rounding "upward" : (tensor<1x1x11x5xui8>, tensor<f32>, tensor<ui8>, tensor<1x1x11x5xui8>, tensor<f32>, tensor<ui8>, tensor<f32>, tensor<ui8>) -> tensor<1x1x11x5xui8>
    func.return %8 : tensor<1x1x11x5xui8>
  }
}
