// RUN: qopt %s --split-input-file -p simplify-graph | filecheck %s

func.func @nothing_to_do(%x: tensor<2x3xui8>, %v: tensor<ui8>) -> tensor<2x3xui8> {
  %top = arith.constant dense<255> : tensor<ui8>
  %0 = nn.pad %x with %v low [0, 0] high [0, 0] : (tensor<2x3xui8>, tensor<ui8>) -> tensor<2x3xui8>
  %1 = nn.transpose %0 by [1, 0] : (tensor<2x3xui8>) -> tensor<3x2xui8>
  %2 = nn.minimum %1, %top : (tensor<3x2xui8>, tensor<ui8>) -> tensor<3x2xui8>
  %3 = nn.transpose %2 by [1, 0] : (tensor<3x2xui8>) -> tensor<2x3xui8>
  return %3 : tensor<2x3xui8>
}

// CHECK-LABEL: @nothing_to_do
// CHECK-NEXT:  return %x

// -----

// Only the pad that holds the zero point is padding.
func.func @pads(%x: tensor<1x1x4x4xui8>, %w: tensor<1x1x3x3xi8>, %zw: tensor<i8>) -> (tensor<1x1x4x6xi32>, tensor<1x1x3x5xi32>) {
  %z = arith.constant dense<7> : tensor<ui8>
  %zero = arith.constant dense<0> : tensor<ui8>
  %0 = nn.pad %x with %z low [0, 0, 1, 2] high [0, 0, 0, 1] : (tensor<1x1x4x4xui8>, tensor<ui8>) -> tensor<1x1x5x7xui8>
  %1 = qnn.conv2d %0 zero_point %z, %w zero_point %zw padding [0, 0, 1, 1]
    : (tensor<1x1x5x7xui8>, tensor<ui8>, tensor<1x1x3x3xi8>, tensor<i8>) -> tensor<1x1x4x6xi32>
  %2 = nn.pad %x with %zero low [0, 0, 1, 2] high [0, 0, 0, 1] : (tensor<1x1x4x4xui8>, tensor<ui8>) -> tensor<1x1x5x7xui8>
  %3 = qnn.conv2d %2 zero_point %z, %w zero_point %zw
    : (tensor<1x1x5x7xui8>, tensor<ui8>, tensor<1x1x3x3xi8>, tensor<i8>) -> tensor<1x1x3x5xi32>
  return %1, %3 : tensor<1x1x4x6xi32>, tensor<1x1x3x5xi32>
}

// CHECK-LABEL: @pads
// CHECK-NOT:   nn.pad
// CHECK:       qnn.conv2d %x zero_point %z, %w zero_point %zw padding [1, 2, 1, 2]
// CHECK-NEXT:  %[[PADDED:.*]] = nn.pad %x with %zero
// CHECK-NEXT:  qnn.conv2d %[[PADDED]] zero_point %z, %w zero_point %zw :

// -----

// The requantize that makes an input keeps its own rounding and clamp.
func.func @concatenate(%a: tensor<2xi8>, %b: tensor<3xi32>) -> tensor<5xi8> {
  %s = arith.constant dense<0.5> : tensor<f32>
  %t = arith.constant dense<0.75> : tensor<f32>
  %z = arith.constant dense<3> : tensor<i8>
  %zb = arith.constant dense<0> : tensor<i32>
  %narrow = qnn.requantize %b from(%s, %zb) to(%t, %z)
    : (tensor<3xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<i8>) -> tensor<3xi8>
  %y = qnn.concatenate(%a, %narrow) from([%s, %t], [%z, %z]) to(%s, %z) axis 0 rounding "upward"
    : (tensor<2xi8>, tensor<3xi8>, tensor<f32>, tensor<f32>, tensor<i8>, tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<5xi8>
  return %y : tensor<5xi8>
}

// CHECK-LABEL: @concatenate
// CHECK:       %narrow = qnn.requantize %b from(%s, %zb) to(%t, %z)
// CHECK-NEXT:  %[[B:.*]] = qnn.requantize %narrow from(%t, %z) to(%s, %z) rounding "upward"
// CHECK-NEXT:  nn.concatenate(%a, %[[B]]) axis 0

// -----

func.func @scale_and_shift(%x: tensor<1x1x1x3xf32>) -> tensor<1x1x1x3xf32> {
  %two = arith.constant dense<2.0> : tensor<f32>
  %one = arith.constant dense<1.0> : tensor<f32>
  %w = arith.constant dense<[[[[3.0, 4.0]]]]> : tensor<1x1x1x2xf32>
  %0 = nn.mul %x, %two : (tensor<1x1x1x3xf32>, tensor<f32>) -> tensor<1x1x1x3xf32>
  %1 = nn.subtract %0, %one : (tensor<1x1x1x3xf32>, tensor<f32>) -> tensor<1x1x1x3xf32>
  %2 = nn.conv2d %1, %w padding [0, 1, 0, 0] : (tensor<1x1x1x3xf32>, tensor<1x1x1x2xf32>) -> tensor<1x1x1x3xf32>
  return %2 : tensor<1x1x1x3xf32>
}

// At the border, only one tap sees the shift.
// CHECK-LABEL: @scale_and_shift
// CHECK-NEXT:  %[[W:.*]] = arith.constant dense<{{.*}}[6.000000e+00, 8.000000e+00]
// CHECK-NEXT:  %[[Y:.*]] = nn.conv2d %x, %[[W]] padding [0, 1, 0, 0]
// CHECK-NEXT:  %[[SHIFT:.*]] = arith.constant dense<{{.*}}[-4.000000e+00, -7.000000e+00, -7.000000e+00]
// CHECK-NEXT:  nn.add %[[Y]], %[[SHIFT]]
