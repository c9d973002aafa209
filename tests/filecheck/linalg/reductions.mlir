// RUN: qopt %s --split-input-file -p convert-qnn-to-linalg | filecheck %s

func.func @main(%x: tensor<1x4x9x9xui8>) -> tensor<1x6x5x5xi32> {
  %zx = arith.constant dense<10> : tensor<ui8>
  %w = arith.constant dense<2> : tensor<6x2x3x3xi8>
  %zw = arith.constant dense<0> : tensor<i8>
  %y = qnn.conv2d %x zero_point %zx, %w zero_point %zw strides [2, 1] dilations [1, 2] padding [1, 0, 1, 0] groups 2
    : (tensor<1x4x9x9xui8>, tensor<ui8>, tensor<6x2x3x3xi8>, tensor<i8>) -> tensor<1x6x5x5xi32>
  return %y : tensor<1x6x5x5xi32>
}

// The padding holds the zero point.
// CHECK:      %[[ZX:.*]] = arith.constant dense<10> : tensor<i8>
// CHECK-NEXT: %[[PADDING:.*]] = tensor.extract %[[ZX]][]
// CHECK-NEXT: tensor.pad %x low[0, 0, 1, 0] high[0, 0, 1, 0]
// CHECK:      tensor.yield %[[PADDING]]
// Groups this narrow are merged, with zeros for the weights of the other group's inputs.
// CHECK:      arith.constant dense<"0x{{(02)+(00)+.*}}"> : tensor<6x4x3x3xi8>
// CHECK:      linalg.generic {{.*}} -> (d0, d6, ((d2 * 2) + d4), (d3 + (d5 * 2)))>
// CHECK:      arith.extui {{.*}} : i8 to i32
// CHECK-NEXT: arith.extsi {{.*}} : i8 to i32
// CHECK-NEXT: arith.muli
// CHECK-NEXT: arith.addi
// The input's zero point becomes a constant: 10 times the column sums, 18 * 2.
// CHECK:      arith.constant dense<360> : tensor<6xi32>
// CHECK:      arith.subi

// -----

// A wide group reads only its own inputs.
func.func @main(%x: tensor<1x64x3x3xui8>, %w: tensor<64x32x1x1xi8>) -> tensor<1x64x3x3xi32> {
  %zx = arith.constant dense<0> : tensor<ui8>
  %zw = arith.constant dense<0> : tensor<i8>
  %y = qnn.conv2d %x zero_point %zx, %w zero_point %zw groups 2
    : (tensor<1x64x3x3xui8>, tensor<ui8>, tensor<64x32x1x1xi8>, tensor<i8>) -> tensor<1x64x3x3xi32>
  return %y : tensor<1x64x3x3xi32>
}

// CHECK-LABEL: -----
// CHECK:       linalg.generic {{.*}} -> (d0, (((d1 floordiv 32) * 32) + d6), {{.*}} ins(%x, %w :

// -----

// The weights' zero point becomes row sums: a product with one column of ones.
func.func @main(%x: tensor<5x2xi8>) -> tensor<5x2xi32> {
  %zx = arith.constant dense<0> : tensor<i8>
  %w = arith.constant dense<[[0, 255], [1, 2]]> : tensor<2x2xui8>
  %zw = arith.constant dense<7> : tensor<ui8>
  %y = qnn.dense %x zero_point %zx, %w zero_point %zw
    : (tensor<5x2xi8>, tensor<i8>, tensor<2x2xui8>, tensor<ui8>) -> tensor<5x2xi32>
  return %y : tensor<5x2xi32>
}

// CHECK-LABEL: -----
// CHECK:       } -> tensor<5x2xi32>
// CHECK:       arith.constant dense<1> : tensor<1x2xi8>
// CHECK:       } -> tensor<5x1xi32>
// CHECK:       arith.muli
// CHECK-NEXT:  arith.subi

// -----

// Unless the weights still fit a byte without it.
func.func @main(%x: tensor<5x2xi8>) -> tensor<5x1xi32> {
  %zx = arith.constant dense<0> : tensor<i8>
  %w = arith.constant dense<[[0, 255]]> : tensor<1x2xui8>
  %zw = arith.constant dense<128> : tensor<ui8>
  %y = qnn.dense %x zero_point %zx, %w zero_point %zw
    : (tensor<5x2xi8>, tensor<i8>, tensor<1x2xui8>, tensor<ui8>) -> tensor<5x1xi32>
  return %y : tensor<5x1xi32>
}

// CHECK-LABEL: -----
// CHECK:       arith.constant dense<{{.}}[-128, 127]]> : tensor<1x2xi8>
// CHECK:       linalg.generic
// CHECK-NOT:   linalg.generic

// -----

func.func @main(%x: tensor<1x1x5x5xui8>, %s: tensor<f32>, %z: tensor<ui8>) -> tensor<1x1x1x1xui8> {
  %max = nn.max_pool2d %x kernel [2, 2] strides [2, 2] ceil_mode : (tensor<1x1x5x5xui8>) -> tensor<1x1x3x3xui8>
  %y = qnn.avg_pool2d %max from(%s, %z) to(%s, %z) kernel [3, 3]
    : (tensor<1x1x3x3xui8>, tensor<f32>, tensor<ui8>, tensor<f32>, tensor<ui8>) -> tensor<1x1x1x1xui8>
  return %y : tensor<1x1x1x1xui8>
}

// CHECK-LABEL: -----
// CHECK:       tensor.pad %x low[0, 0, 0, 0] high[0, 0, 1, 1]
// CHECK:       arith.maxui
// CHECK:       arith.extui {{.*}} : i8 to i32
// CHECK-NEXT:  arith.addi
// CHECK:       arith.constant dense<9.000000e+00> : tensor<f32>
// CHECK:       %[[M:.*]] = arith.divf
// CHECK-NEXT:  arith.divf %[[M]]
