// RUN: qopt %s --split-input-file --target x86-avx2 --stop-after linalg --elide-constants 4 | filecheck %s

// The transformed weights are 16-bit. The epilogue starts by dividing by 576, as 9 x 64.
// CHECK:     func.func private @dot_{{.*}} tensor<{{[0-9]+}}x6x6x64x{{[0-9]+}}x2xi16>
// CHECK:     implementation = "winograd", instruction = "vpmaddwd"
// CHECK:     %[[INVERSE:.*]] = arith.constant 954437177 : i32
// CHECK:     arith.muli %{{.*}}, %[[INVERSE]]
// CHECK:     arith.shrsi
func.func @main(%x: tensor<1x128x30x30xui8>) -> tensor<1x64x28x28xi32> {
  %z = arith.constant dense<0> : tensor<ui8>
  %zw = arith.constant dense<0> : tensor<i8>
  %w = arith.constant dense<100> : tensor<64x128x3x3xi8>
  %y = qnn.conv2d %x zero_point %z, %w zero_point %zw
    : (tensor<1x128x30x30xui8>, tensor<ui8>, tensor<64x128x3x3xi8>, tensor<i8>) -> tensor<1x64x28x28xi32>
  return %y : tensor<1x64x28x28xi32>
}

// -----

// 1152 x 127 x 255 is past 2^25, so the true sum could not be recovered.
// CHECK:     implementation = "dot-product"
func.func @main(%x: tensor<1x128x30x30xui8>) -> tensor<1x64x28x28xi32> {
  %z = arith.constant dense<0> : tensor<ui8>
  %zw = arith.constant dense<0> : tensor<i8>
  %w = arith.constant dense<127> : tensor<64x128x3x3xi8>
  %y = qnn.conv2d %x zero_point %z, %w zero_point %zw
    : (tensor<1x128x30x30xui8>, tensor<ui8>, tensor<64x128x3x3xi8>, tensor<i8>) -> tensor<1x64x28x28xi32>
  return %y : tensor<1x64x28x28xi32>
}

// -----

// For one patch, reading eight times the weights costs more than the multiplies save.
// CHECK:     implementation = "narrow-sums"
func.func @main(%x: tensor<1x128x6x6xui8>) -> tensor<1x64x4x4xi32> {
  %z = arith.constant dense<0> : tensor<ui8>
  %zw = arith.constant dense<0> : tensor<i8>
  %w = arith.constant dense<1> : tensor<64x128x3x3xi8>
  %y = qnn.conv2d %x zero_point %z, %w zero_point %zw
    : (tensor<1x128x6x6xui8>, tensor<ui8>, tensor<64x128x3x3xi8>, tensor<i8>) -> tensor<1x64x4x4xi32>
  return %y : tensor<1x64x4x4xi32>
}

// -----

// Each group of 16 columns reads 16 channels of its own.
// CHECK:     func.func private @dot_{{.*}} tensor<{{[0-9]+}}x6x6x8x{{[0-9]+}}x2xi16>
// CHECK:     implementation = "winograd"
func.func @main(%x: tensor<1x64x30x30xui8>) -> tensor<1x64x28x28xi32> {
  %z = arith.constant dense<0> : tensor<ui8>
  %zw = arith.constant dense<0> : tensor<i8>
  %w = arith.constant dense<100> : tensor<64x16x3x3xi8>
  %y = qnn.conv2d %x zero_point %z, %w zero_point %zw groups 4
    : (tensor<1x64x30x30xui8>, tensor<ui8>, tensor<64x16x3x3xi8>, tensor<i8>) -> tensor<1x64x28x28xi32>
  return %y : tensor<1x64x28x28xi32>
}
