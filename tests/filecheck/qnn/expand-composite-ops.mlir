// RUN: qopt %s --split-input-file -p expand-composite-ops | filecheck %s

// Four phases share out the nine taps, so nothing multiplies an inserted zero.
func.func @transposed(%x: tensor<1x2x5x5xi8>, %w: tensor<2x6x3x3xi8>, %z: tensor<i8>, %zw: tensor<6xi8>, %s: tensor<f32>, %zs: tensor<i32>) -> tensor<1x6x10x10xi8> {
  %0 = qnn.conv2d_transpose %x zero_point %z, %w zero_point %zw strides [2, 2] padding [0, 0, 1, 1]
    : (tensor<1x2x5x5xi8>, tensor<i8>, tensor<2x6x3x3xi8>, tensor<6xi8>) -> tensor<1x6x10x10xi32>
  %1 = qnn.requantize %0 from(%s, %zs) to(%s, %z)
    : (tensor<1x6x10x10xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<i8>) -> tensor<1x6x10x10xi8>
  return %1 : tensor<1x6x10x10xi8>
}

// CHECK-LABEL:   @transposed
// CHECK:         qnn.conv2d %x {{.*}} tensor<6x2x2x2xi8>, tensor<6xi8>) -> tensor<1x6x5x5xi32>
// CHECK:         qnn.conv2d %x {{.*}} tensor<6x2x2x1xi8>, tensor<6xi8>) -> tensor<1x6x5x5xi32>
// CHECK:         qnn.conv2d %x {{.*}} tensor<6x2x1x2xi8>, tensor<6xi8>) -> tensor<1x6x5x5xi32>
// CHECK:         qnn.conv2d %x {{.*}} tensor<6x2x1x1xi8>, tensor<6xi8>) -> tensor<1x6x5x5xi32>
// CHECK-COUNT-4: qnn.requantize {{.*}} -> tensor<1x6x5x5xi8>
// CHECK-NEXT:    nn.interleave{{.*}} -> tensor<1x6x10x10xi8>

// -----

func.func @mul(%a: tensor<3xui8>, %b: tensor<3xui8>, %s: tensor<f32>, %t: tensor<f32>, %z: tensor<ui8>) -> tensor<3xui8> {
  %y = qnn.mul %a from(%s, %z), %b from(%t, %z) to(%s, %z)
    : (tensor<3xui8>, tensor<f32>, tensor<ui8>, tensor<3xui8>, tensor<f32>, tensor<ui8>, tensor<f32>, tensor<ui8>) -> tensor<3xui8>
  return %y : tensor<3xui8>
}

// CHECK-LABEL: @mul
// CHECK:       %[[A:.*]] = nn.subtract {{.*}} -> tensor<3xi32>
// CHECK:       %[[B:.*]] = nn.subtract {{.*}} -> tensor<3xi32>
// CHECK:       %[[SCALE:.*]] = nn.mul %s, %t
// CHECK:       %[[PRODUCT:.*]] = nn.mul %[[A]], %[[B]]
// CHECK-NEXT:  qnn.requantize %[[PRODUCT]] from(%[[SCALE]], {{.*}}) to(%s, %z)

// -----

func.func @operand_rounding(%a: tensor<3xi8>, %b: tensor<3xi8>) -> (tensor<3xi8>, tensor<3xi8>) {
  %s = arith.constant dense<0.5> : tensor<f32>
  %t = arith.constant dense<0.75> : tensor<f32>
  %z = arith.constant dense<3> : tensor<i8>
  %once = qnn.subtract %a from(%s, %z), %b from(%s, %z) to(%t, %z)
    : (tensor<3xi8>, tensor<f32>, tensor<i8>, tensor<3xi8>, tensor<f32>, tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<3xi8>
  %each = qnn.subtract %a from(%s, %z), %b from(%s, %z) to(%t, %z) operand_rounding "upward"
    : (tensor<3xi8>, tensor<f32>, tensor<i8>, tensor<3xi8>, tensor<f32>, tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<3xi8>
  return %once, %each : tensor<3xi8>, tensor<3xi8>
}

// CHECK-LABEL: @operand_rounding
// CHECK:       %once = qnn.subtract
// CHECK:       qnn.requantize %a {{.*}} rounding "upward" {{.*}} -> tensor<3xi32>
// CHECK:       qnn.requantize %b {{.*}} rounding "upward" {{.*}} -> tensor<3xi32>
// CHECK:       nn.subtract {{.*}} -> tensor<3xi64>

// -----

// A table needs constant parameters.
func.func @tables(%x: tensor<3xi8>, %given: tensor<f32>) -> (tensor<3xi8>, tensor<3xi8>) {
  %s = arith.constant dense<1.0> : tensor<f32>
  %z = arith.constant dense<0> : tensor<i8>
  %0 = qnn.sqrt %x from(%s, %z) to(%s, %z)
    : (tensor<3xi8>, tensor<f32>, tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<3xi8>
  %1 = qnn.gelu %x from(%given, %z) to(%s, %z)
    : (tensor<3xi8>, tensor<f32>, tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<3xi8>
  return %0, %1 : tensor<3xi8>, tensor<3xi8>
}

// CHECK-LABEL: @tables
// CHECK:       %[[TABLE:.*]] = arith.constant dense<"0x0001010202020203{{.*}}"> : tensor<256xi8>
// CHECK-NEXT:  nn.gather %[[TABLE]][%x]
// CHECK-NEXT:  qnn.dequantize %x from(%given, %z)
// CHECK-NEXT:  nn.gelu
// CHECK-NEXT:  qnn.quantize

// -----

func.func @blocks(%x: tensor<2x5xi8>, %s: tensor<2x3xf32>, %z: tensor<i8>) -> tensor<2x5xf32> {
  %y = qnn.dequantize_blocks %x from(%s, %z) axis 1 block_size 2
    : (tensor<2x5xi8>, tensor<2x3xf32>, tensor<i8>) -> tensor<2x5xf32>
  return %y : tensor<2x5xf32>
}

// CHECK-LABEL: @blocks
// CHECK:       %[[BLOCKS:.*]] = arith.constant dense<[0, 0, 1, 1, 2]>
// CHECK-NEXT:  %[[SCALES:.*]] = nn.gather %s[%[[BLOCKS]]] axis 1
// CHECK:       nn.mul %{{.*}}, %[[SCALES]]

// -----

// The code is a run-time value, so it selects among the three types and the input itself.
func.func @simulated(%x: tensor<3xf32>, %code: tensor<i32>, %s: tensor<f32>, %z: tensor<i32>) -> tensor<3xf32> {
  %y = qnn.simulated_quantize %x as %code with(%s, %z)
    : (tensor<3xf32>, tensor<i32>, tensor<f32>, tensor<i32>) -> tensor<3xf32>
  return %y : tensor<3xf32>
}

// CHECK-LABEL:   @simulated
// CHECK:         qnn.quantize %x to(%s, %z)
// CHECK-COUNT-3: nn.select
// CHECK-NEXT:    return

// -----

// Hard swish, as a quantizer writes it, is one table. Two requantizes cost less than that.
func.func @tables(%x: tensor<9xui8>) -> (tensor<9xui8>, tensor<9xui8>) {
  %s = arith.constant dense<0.05> : tensor<f32>
  %t = arith.constant dense<0.02> : tensor<f32>
  %z = arith.constant dense<128> : tensor<ui8>
  %gate = qnn.requantize %x from(%s, %z) to(%t, %z)
    : (tensor<9xui8>, tensor<f32>, tensor<ui8>, tensor<f32>, tensor<ui8>) -> tensor<9xui8>
  %y = qnn.mul %x from(%s, %z), %gate from(%t, %z) to(%s, %z)
    : (tensor<9xui8>, tensor<f32>, tensor<ui8>, tensor<9xui8>, tensor<f32>, tensor<ui8>,
       tensor<f32>, tensor<ui8>) -> tensor<9xui8>
  %once = qnn.requantize %x from(%t, %z) to(%s, %z)
    : (tensor<9xui8>, tensor<f32>, tensor<ui8>, tensor<f32>, tensor<ui8>) -> tensor<9xui8>
  %twice = qnn.requantize %once from(%t, %z) to(%s, %z)
    : (tensor<9xui8>, tensor<f32>, tensor<ui8>, tensor<f32>, tensor<ui8>) -> tensor<9xui8>
  return %y, %twice : tensor<9xui8>, tensor<9xui8>
}

// CHECK-LABEL: @tables
// CHECK-NOT:   qnn.
// CHECK:       %[[Y:.*]] = nn.gather {{.*}}[%x]
// CHECK-NEXT:  %once = qnn.requantize %x
// CHECK-NEXT:  %twice = qnn.requantize %once
// CHECK-NEXT:  return %[[Y]], %twice
