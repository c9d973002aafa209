builtin.module attributes {qnnc.stage = "qnn", qnnc.inputs = ["x"], qnnc.outputs = ["output0", "output1"]} {
  func.func @main(%0: tensor<1x2x6x6xf32>) -> (tensor<2x6x3xf32>, tensor<2x6x2xi32>) {
    %1 = arith.constant dense<3> : tensor<i8>
    %2 = arith.constant dense<2.000000e-02> : tensor<f32>
    %3 = qnn.quantize %0 to(%2, %1) : (tensor<1x2x6x6xf32>, tensor<f32>, tensor<i8>) -> tensor<1x2x6x6xi8>
    %4 = arith.constant dense<[[[[-33, 2, 66], [89, 79, 107], [-113, 35, -95]]], [[[87, 89, 2], [120, 61, -112], [-59, 56, 104]]], [[[77, -50, 41], [-67, -3, -118], [-99, 112, -62]]], [[[-109, 54, -89], [-69, -124, -69], [-47, 94, -84]]]]> : tensor<4x1x3x3xi8>
    %5 = arith.constant dense<3> : tensor<i8>
    %6 = arith.constant dense<0> : tensor<i8>
    %7 = qnn.conv2d %3 zero_point %5, %4 zero_point %6 strides [1, 2] dilations [2, 1] padding [2, 1, 1, 0] groups 2 : (tensor<1x2x6x6xi8>, tensor<i8>, tensor<4x1x3x3xi8>, tensor<i8>) -> tensor<1x4x5x3xi32>
    %8 = arith.constant dense<0> : tensor<i32>
    %9 = arith.constant dense<[1.000000e-02, 2.000000e-02, 1.000000e-02, 5.000000e-03]> : tensor<4xf32>
    %10 = arith.constant dense<100> : tensor<ui8>
    %11 = arith.constant dense<2.000000e+00> : tensor<f32>
    %12 = arith.constant dense<[1, 200, -300, 4]> : tensor<4xi32>
    %13 = qnn.requantize %7 from(%9, %8) to(%11, %10) bias %12 axis 1 : (tensor<1x4x5x3xi32>, tensor<4xf32>, tensor<i32>, tensor<f32>, tensor<ui8>, tensor<4xi32>) -> tensor<1x4x5x3xui8>
    %14 = arith.constant dense<90> : tensor<ui8>
    %15 = nn.maximum %13, %14 : (tensor<1x4x5x3xui8>, tensor<ui8>) -> tensor<1x4x5x3xui8>
    %16 = arith.constant dense<0> : tensor<ui8>
    %17 = arith.constant dense<3.000000e-01> : tensor<f32>
    %18 = arith.constant dense<5> : tensor<ui8>
    %19 = arith.constant dense<6.000000e-01> : tensor<f32>
    %20 = arith.constant dense<0> : tensor<ui8>
    %21 = arith.constant dense<1.000000e+00> : tensor<f32>
    %22 = qnn.add %15 from(%17, %16), %13 from(%19, %18) to(%21, %20) : (tensor<1x4x5x3xui8>, tensor<f32>, tensor<ui8>, tensor<1x4x5x3xui8>, tensor<f32>, tensor<ui8>, tensor<f32>, tensor<ui8>) -> tensor<1x4x5x3xui8>
    %23 = nn.max_pool2d %22 kernel [2, 2] strides [2, 2] ceil_mode : (tensor<1x4x5x3xui8>) -> tensor<1x4x3x2xui8>
    %24 = arith.constant dense<0> : tensor<ui8>
    %25 = arith.constant dense<1.000000e+00> : tensor<f32>
    %26 = arith.constant dense<0> : tensor<ui8>
    %27 = arith.constant dense<7.000000e-01> : tensor<f32>
    %28 = qnn.avg_pool2d %23 from(%25, %24) to(%27, %26) kernel [2, 2] padding [1, 1, 1, 1] count_padding : (tensor<1x4x3x2xui8>, tensor<f32>, tensor<ui8>, tensor<f32>, tensor<ui8>) -> tensor<1x4x4x3xui8>
    %29 = nn.transpose %28 by [0, 2, 3, 1] : (tensor<1x4x4x3xui8>) -> tensor<1x4x3x4xui8>
    %30 = nn.reshape %29 to [2, 6, 4] : (tensor<1x4x3x4xui8>) -> tensor<2x6x4xui8>
    %31 = arith.constant dense<[[-8, -6, -78, 80], [-50, -100, -64, 38], [-7, -39, 42, 105]]> : tensor<3x4xi8>
    %32 = arith.constant dense<0> : tensor<ui8>
    %33 = arith.constant dense<0> : tensor<i8>
    %34 = qnn.dense %30 zero_point %32, %31 zero_point %33 : (tensor<2x6x4xui8>, tensor<ui8>, tensor<3x4xi8>, tensor<i8>) -> tensor<2x6x3xi32>
    %35 = arith.constant dense<0> : tensor<i32>
    %36 = arith.constant dense<5.000000e-01> : tensor<f32>
    %37 = qnn.dequantize %34 from(%36, %35) : (tensor<2x6x3xi32>, tensor<f32>, tensor<i32>) -> tensor<2x6x3xf32>
    %38 = arith.constant dense<[[[127, 178], [237, 128], [113, 123], [76, 155]], [[69, 154], [130, 248], [95, 73], [192, 186]]]> : tensor<2x4x2xui8>
    %39 = arith.constant dense<0> : tensor<ui8>
    %40 = arith.constant dense<7> : tensor<ui8>
    %41 = qnn.batch_matmul %30 zero_point %39, %38 zero_point %40 : (tensor<2x6x4xui8>, tensor<ui8>, tensor<2x4x2xui8>, tensor<ui8>) -> tensor<2x6x2xi32>
    func.return %37, %41 : tensor<2x6x3xf32>, tensor<2x6x2xi32>
  }
}
