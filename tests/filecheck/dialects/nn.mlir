// RUN: %roundtrip

// CHECK-LABEL: @add(
// CHECK-NEXT: %y = nn.add %a, %b : ({{.*}}) -> tensor<2x3xf32>
func.func @add(%a: tensor<2x1xf32>, %b: tensor<3xf32>) {
  %y = nn.add %a, %b
    : (tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return
}

// CHECK-LABEL: @subtract(
// CHECK-NEXT: %y = nn.subtract %a, %b : ({{.*}}) -> tensor<2x3xf32>
func.func @subtract(%a: tensor<2x1xf32>, %b: tensor<3xf32>) {
  %y = nn.subtract %a, %b
    : (tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return
}

// CHECK-LABEL: @mul(
// CHECK-NEXT: %y = nn.mul %a, %b : ({{.*}}) -> tensor<2x3xf32>
func.func @mul(%a: tensor<2x1xf32>, %b: tensor<3xf32>) {
  %y = nn.mul %a, %b
    : (tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return
}

// CHECK-LABEL: @maximum(
// CHECK-NEXT: %y = nn.maximum %a, %b : ({{.*}}) -> tensor<2x3xf32>
func.func @maximum(%a: tensor<2x1xf32>, %b: tensor<3xf32>) {
  %y = nn.maximum %a, %b
    : (tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return
}

// CHECK-LABEL: @minimum(
// CHECK-NEXT: %y = nn.minimum %a, %b : ({{.*}}) -> tensor<2x3xf32>
func.func @minimum(%a: tensor<2x1xf32>, %b: tensor<3xf32>) {
  %y = nn.minimum %a, %b
    : (tensor<2x1xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  return
}

// CHECK-LABEL: @bias_add(
// CHECK-NEXT: %y = nn.bias_add %x, %b axis 1 : ({{.*}}) -> tensor<2x3x4xf32>
func.func @bias_add(%x: tensor<2x3x4xf32>, %b: tensor<3xf32>) {
  %y = nn.bias_add %x, %b axis 1
    : (tensor<2x3x4xf32>, tensor<3xf32>) -> tensor<2x3x4xf32>
  return
}

// CHECK-LABEL: @cast(
// CHECK-NEXT: %y = nn.cast %x : ({{.*}}) -> tensor<4xf32>
func.func @cast(%x: tensor<4xui8>) {
  %y = nn.cast %x
    : (tensor<4xui8>) -> tensor<4xf32>
  return
}

// CHECK-LABEL: @conv2d(
// CHECK-NEXT: %y = nn.conv2d %x, %w strides [2, 2] padding [1, 1, 1, 1] groups 2 : ({{.*}}) -> tensor<1x6x4x4xf32>
func.func @conv2d(%x: tensor<1x4x8x8xf32>, %w: tensor<6x2x3x3xf32>) {
  %y = nn.conv2d %x, %w strides [2, 2] padding [1, 1, 1, 1] groups 2
    : (tensor<1x4x8x8xf32>, tensor<6x2x3x3xf32>) -> tensor<1x6x4x4xf32>
  return
}

// CHECK-LABEL: @dense(
// CHECK-NEXT: %y = nn.dense %x, %w : ({{.*}}) -> tensor<5x3xf32>
func.func @dense(%x: tensor<5x8xf32>, %w: tensor<3x8xf32>) {
  %y = nn.dense %x, %w
    : (tensor<5x8xf32>, tensor<3x8xf32>) -> tensor<5x3xf32>
  return
}

// CHECK-LABEL: @batch_matmul(
// CHECK-NEXT: %y = nn.batch_matmul %x, %w : ({{.*}}) -> tensor<2x5x3xf32>
func.func @batch_matmul(%x: tensor<2x5x8xf32>, %w: tensor<8x3xf32>) {
  %y = nn.batch_matmul %x, %w
    : (tensor<2x5x8xf32>, tensor<8x3xf32>) -> tensor<2x5x3xf32>
  return
}

// CHECK-LABEL: @max_pool2d(
// CHECK-NEXT: %y = nn.max_pool2d %x kernel [2, 2] strides [2, 2] ceil_mode : ({{.*}}) -> tensor<1x3x3x3xui8>
func.func @max_pool2d(%x: tensor<1x3x5x5xui8>) {
  %y = nn.max_pool2d %x kernel [2, 2] strides [2, 2] ceil_mode
    : (tensor<1x3x5x5xui8>) -> tensor<1x3x3x3xui8>
  return
}

// CHECK-LABEL: @avg_pool2d(
// CHECK-NEXT: %y = nn.avg_pool2d %x kernel [2, 2] dilations [2, 2] count_padding : ({{.*}}) -> tensor<1x3x3x3xf32>
func.func @avg_pool2d(%x: tensor<1x3x5x5xf32>) {
  %y = nn.avg_pool2d %x kernel [2, 2] dilations [2, 2] count_padding
    : (tensor<1x3x5x5xf32>) -> tensor<1x3x3x3xf32>
  return
}

// CHECK-LABEL: @reshape(
// CHECK-NEXT: %y = nn.reshape %x to [3, 4] : ({{.*}}) -> tensor<3x4xi8>
func.func @reshape(%x: tensor<2x6xi8>) {
  %y = nn.reshape %x to [3, 4]
    : (tensor<2x6xi8>) -> tensor<3x4xi8>
  return
}

// CHECK-LABEL: @transpose(
// CHECK-NEXT: %y = nn.transpose %x by [2, 0, 1] : ({{.*}}) -> tensor<4x2x3xi8>
func.func @transpose(%x: tensor<2x3x4xi8>) {
  %y = nn.transpose %x by [2, 0, 1]
    : (tensor<2x3x4xi8>) -> tensor<4x2x3xi8>
  return
}
