// RUN: qopt %s --split-input-file -p fuse-sliced-products | filecheck %s

// RUN: %python %S/../Inputs/sliced_heads.py %t.onnx
// RUN: qopt %t.onnx --stop-after qnn | filecheck %s --check-prefix=ONNX

// ONNX:      @main(%[[A:[^:]*]]: tensor<12x3x5xui8>, %[[B:[^:]*]]: tensor<12x5x4xui8>)
// ONNX-NOT:  {{nn.slice|nn.gather|qnn.dense|dequantize}}
// ONNX:      %[[SUMS:.*]] = qnn.batch_matmul %[[A]] {{.*}}, %[[B]] {{.*}} -> tensor<12x3x4xi32>
// ONNX-NEXT: %[[Y:.*]] = qnn.requantize %[[SUMS]] {{.*}} -> tensor<12x3x4xui8>
// ONNX-NEXT: return %[[Y]]

func.func @two_heads(%a: tensor<2x3x5xi8>, %b: tensor<2x5x4xi8>) -> tensor<2x3x4xi8> {
  %s = arith.constant dense<0.5> : tensor<f32>
  %t = arith.constant dense<64.0> : tensor<f32>
  %z = arith.constant dense<3> : tensor<i8>
  %zs = arith.constant dense<0> : tensor<i32>
  %a0 = nn.slice %a starts [0, 0, 0] sizes [1, 3, 5] steps [1, 1, 1] : (tensor<2x3x5xi8>) -> tensor<1x3x5xi8>
  %b0 = nn.slice %b starts [0, 0, 0] sizes [1, 5, 4] steps [1, 1, 1] : (tensor<2x5x4xi8>) -> tensor<1x5x4xi8>
  %x0 = nn.reshape %a0 to [3, 5] : (tensor<1x3x5xi8>) -> tensor<3x5xi8>
  %m0 = nn.reshape %b0 to [5, 4] : (tensor<1x5x4xi8>) -> tensor<5x4xi8>
  %w0 = nn.transpose %m0 by [1, 0] : (tensor<5x4xi8>) -> tensor<4x5xi8>
  %p0 = qnn.dense %x0 zero_point %z, %w0 zero_point %z
    : (tensor<3x5xi8>, tensor<i8>, tensor<4x5xi8>, tensor<i8>) -> tensor<3x4xi32>
  %q0 = qnn.requantize %p0 from(%s, %zs) to(%t, %z)
    : (tensor<3x4xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<i8>) -> tensor<3x4xi8>
  %y0 = nn.reshape %q0 to [1, 3, 4] : (tensor<3x4xi8>) -> tensor<1x3x4xi8>
  %a1 = nn.slice %a starts [1, 0, 0] sizes [1, 3, 5] steps [1, 1, 1] : (tensor<2x3x5xi8>) -> tensor<1x3x5xi8>
  %b1 = nn.slice %b starts [1, 0, 0] sizes [1, 5, 4] steps [1, 1, 1] : (tensor<2x5x4xi8>) -> tensor<1x5x4xi8>
  %x1 = nn.reshape %a1 to [3, 5] : (tensor<1x3x5xi8>) -> tensor<3x5xi8>
  %m1 = nn.reshape %b1 to [5, 4] : (tensor<1x5x4xi8>) -> tensor<5x4xi8>
  %w1 = nn.transpose %m1 by [1, 0] : (tensor<5x4xi8>) -> tensor<4x5xi8>
  %p1 = qnn.dense %x1 zero_point %z, %w1 zero_point %z
    : (tensor<3x5xi8>, tensor<i8>, tensor<4x5xi8>, tensor<i8>) -> tensor<3x4xi32>
  %q1 = qnn.requantize %p1 from(%s, %zs) to(%t, %z)
    : (tensor<3x4xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<i8>) -> tensor<3x4xi8>
  %y1 = nn.reshape %q1 to [1, 3, 4] : (tensor<3x4xi8>) -> tensor<1x3x4xi8>
  %y = nn.concatenate(%y0, %y1) axis 0 : (tensor<1x3x4xi8>, tensor<1x3x4xi8>) -> tensor<2x3x4xi8>
  return %y : tensor<2x3x4xi8>
}

// CHECK-LABEL: @two_heads
// CHECK-NOT:   {{ nn\.}}
// CHECK:       %[[SUMS:.*]] = qnn.batch_matmul %a zero_point %z, %b zero_point %z
// CHECK-NEXT:  %[[Y:.*]] = qnn.requantize %[[SUMS]] from(%s, %zs) to(%t, %z)
// CHECK-NEXT:  return %[[Y]]

// -----

func.func @unequal_scales(%a: tensor<2x3x5xi8>, %b: tensor<2x5x4xi8>) -> tensor<2x3x4xi8> {
  %s = arith.constant dense<0.5> : tensor<f32>
  %t = arith.constant dense<64.0> : tensor<f32>
  %z = arith.constant dense<3> : tensor<i8>
  %zs = arith.constant dense<0> : tensor<i32>
  %a0 = nn.slice %a starts [0, 0, 0] sizes [1, 3, 5] steps [1, 1, 1] : (tensor<2x3x5xi8>) -> tensor<1x3x5xi8>
  %b0 = nn.slice %b starts [0, 0, 0] sizes [1, 5, 4] steps [1, 1, 1] : (tensor<2x5x4xi8>) -> tensor<1x5x4xi8>
  %x0 = nn.reshape %a0 to [3, 5] : (tensor<1x3x5xi8>) -> tensor<3x5xi8>
  %m0 = nn.reshape %b0 to [5, 4] : (tensor<1x5x4xi8>) -> tensor<5x4xi8>
  %w0 = nn.transpose %m0 by [1, 0] : (tensor<5x4xi8>) -> tensor<4x5xi8>
  %p0 = qnn.dense %x0 zero_point %z, %w0 zero_point %z
    : (tensor<3x5xi8>, tensor<i8>, tensor<4x5xi8>, tensor<i8>) -> tensor<3x4xi32>
  %q0 = qnn.requantize %p0 from(%s, %zs) to(%t, %z)
    : (tensor<3x4xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<i8>) -> tensor<3x4xi8>
  %y0 = nn.reshape %q0 to [1, 3, 4] : (tensor<3x4xi8>) -> tensor<1x3x4xi8>
  %a1 = nn.slice %a starts [1, 0, 0] sizes [1, 3, 5] steps [1, 1, 1] : (tensor<2x3x5xi8>) -> tensor<1x3x5xi8>
  %b1 = nn.slice %b starts [1, 0, 0] sizes [1, 5, 4] steps [1, 1, 1] : (tensor<2x5x4xi8>) -> tensor<1x5x4xi8>
  %x1 = nn.reshape %a1 to [3, 5] : (tensor<1x3x5xi8>) -> tensor<3x5xi8>
  %m1 = nn.reshape %b1 to [5, 4] : (tensor<1x5x4xi8>) -> tensor<5x4xi8>
  %w1 = nn.transpose %m1 by [1, 0] : (tensor<5x4xi8>) -> tensor<4x5xi8>
  %p1 = qnn.dense %x1 zero_point %z, %w1 zero_point %z
    : (tensor<3x5xi8>, tensor<i8>, tensor<4x5xi8>, tensor<i8>) -> tensor<3x4xi32>
  %q1 = qnn.requantize %p1 from(%s, %zs) to(%s, %z)
    : (tensor<3x4xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<i8>) -> tensor<3x4xi8>
  %y1 = nn.reshape %q1 to [1, 3, 4] : (tensor<3x4xi8>) -> tensor<1x3x4xi8>
  %y = nn.concatenate(%y0, %y1) axis 0 : (tensor<1x3x4xi8>, tensor<1x3x4xi8>) -> tensor<2x3x4xi8>
  return %y : tensor<2x3x4xi8>
}

// CHECK-LABEL:   @unequal_scales
// CHECK-COUNT-2: qnn.dense
// CHECK:         nn.concatenate(%y0, %y1)

// -----

func.func @two_heads_of_three(%a: tensor<3x3x5xi8>, %b: tensor<3x5x4xi8>) -> tensor<2x3x4xi8> {
  %s = arith.constant dense<0.5> : tensor<f32>
  %t = arith.constant dense<64.0> : tensor<f32>
  %z = arith.constant dense<3> : tensor<i8>
  %zs = arith.constant dense<0> : tensor<i32>
  %a0 = nn.slice %a starts [0, 0, 0] sizes [1, 3, 5] steps [1, 1, 1] : (tensor<3x3x5xi8>) -> tensor<1x3x5xi8>
  %b0 = nn.slice %b starts [0, 0, 0] sizes [1, 5, 4] steps [1, 1, 1] : (tensor<3x5x4xi8>) -> tensor<1x5x4xi8>
  %x0 = nn.reshape %a0 to [3, 5] : (tensor<1x3x5xi8>) -> tensor<3x5xi8>
  %m0 = nn.reshape %b0 to [5, 4] : (tensor<1x5x4xi8>) -> tensor<5x4xi8>
  %w0 = nn.transpose %m0 by [1, 0] : (tensor<5x4xi8>) -> tensor<4x5xi8>
  %p0 = qnn.dense %x0 zero_point %z, %w0 zero_point %z
    : (tensor<3x5xi8>, tensor<i8>, tensor<4x5xi8>, tensor<i8>) -> tensor<3x4xi32>
  %q0 = qnn.requantize %p0 from(%s, %zs) to(%t, %z)
    : (tensor<3x4xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<i8>) -> tensor<3x4xi8>
  %y0 = nn.reshape %q0 to [1, 3, 4] : (tensor<3x4xi8>) -> tensor<1x3x4xi8>
  %a1 = nn.slice %a starts [1, 0, 0] sizes [1, 3, 5] steps [1, 1, 1] : (tensor<3x3x5xi8>) -> tensor<1x3x5xi8>
  %b1 = nn.slice %b starts [1, 0, 0] sizes [1, 5, 4] steps [1, 1, 1] : (tensor<3x5x4xi8>) -> tensor<1x5x4xi8>
  %x1 = nn.reshape %a1 to [3, 5] : (tensor<1x3x5xi8>) -> tensor<3x5xi8>
  %m1 = nn.reshape %b1 to [5, 4] : (tensor<1x5x4xi8>) -> tensor<5x4xi8>
  %w1 = nn.transpose %m1 by [1, 0] : (tensor<5x4xi8>) -> tensor<4x5xi8>
  %p1 = qnn.dense %x1 zero_point %z, %w1 zero_point %z
    : (tensor<3x5xi8>, tensor<i8>, tensor<4x5xi8>, tensor<i8>) -> tensor<3x4xi32>
  %q1 = qnn.requantize %p1 from(%s, %zs) to(%t, %z)
    : (tensor<3x4xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<i8>) -> tensor<3x4xi8>
  %y1 = nn.reshape %q1 to [1, 3, 4] : (tensor<3x4xi8>) -> tensor<1x3x4xi8>
  %y = nn.concatenate(%y0, %y1) axis 0 : (tensor<1x3x4xi8>, tensor<1x3x4xi8>) -> tensor<2x3x4xi8>
  return %y : tensor<2x3x4xi8>
}

// CHECK-LABEL:   @two_heads_of_three
// CHECK-COUNT-2: qnn.dense
// CHECK:         nn.concatenate(%y0, %y1)
