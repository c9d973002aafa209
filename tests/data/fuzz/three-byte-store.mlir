builtin.module attributes {qnnc.stage = "qnn", qnnc.inputs = ["x"], qnnc.outputs = ["output"]} {
  func.func @main(%0: tensor<2x4xi8>) -> tensor<2x3xi8> {
    %1 = arith.constant dense<[[0, 1, 2, 3], [4, 5, 6, 7], [8, 9, 10, 11]]> : tensor<3x4xi8>
    %2 = arith.constant dense<0> : tensor<i8>
    %3 = arith.constant dense<0> : tensor<i8>
    %4 = qnn.dense %0 zero_point %2, %1 zero_point %3 : (tensor<2x4xi8>, tensor<i8>, tensor<3x4xi8>, tensor<i8>) -> tensor<2x3xi32>
    %5 = arith.constant dense<0> : tensor<i32>
    %6 = arith.constant dense<[1.000000e-01, 2.000000e-01, 3.000000e-01]> : tensor<3xf32>
    %7 = arith.constant dense<0> : tensor<i8>
    %8 = arith.constant dense<1.000000e+00> : tensor<f32>
    %9 = qnn.requantize %4 from(%6, %5) to(%8, %7) axis 1 rounding "to_nearest" : (tensor<2x3xi32>, tensor<3xf32>, tensor<i32>, tensor<f32>, tensor<i8>) -> tensor<2x3xi8>
    func.return %9 : tensor<2x3xi8>
  }
}
