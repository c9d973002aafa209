// RUN: qopt %s --split-input-file --target x86-avx2 --stop-after linalg --elide-constants 4 | filecheck %s
// RUN: qopt %s --split-input-file --target x86-avx2 -t asm | filecheck %s --check-prefix=ASM

// Sixteen weights of 8 fit one 16-bit sum, so eight words are joined before each widening.
// CHECK: implementation = "narrow-sums", instruction = "vpmaddubsw", {{.*}} joined = 8
// ASM:   vpmaddubsw
// ASM:   vpaddw
// ASM:   vpmaddwd
func.func @main(%x: tensor<1x256x8x8xui8>) -> tensor<1x64x8x8xi32> {
  %z = arith.constant dense<0> : tensor<ui8>
  %zw = arith.constant dense<0> : tensor<i8>
  %w = arith.constant dense<8> : tensor<64x256x1x1xi8>
  %y = qnn.conv2d %x zero_point %z, %w zero_point %zw
    : (tensor<1x256x8x8xui8>, tensor<ui8>, tensor<64x256x1x1xi8>, tensor<i8>) -> tensor<1x64x8x8xi32>
  return %y : tensor<1x64x8x8xi32>
}

// -----

// CHECK: implementation = "narrow-sums", instruction = "vpmaddubsw", {{.*}} joined = 1
func.func @main(%x: tensor<1x256x8x8xui8>) -> tensor<1x64x8x8xi32> {
  %z = arith.constant dense<0> : tensor<ui8>
  %zw = arith.constant dense<0> : tensor<i8>
  %w = arith.constant dense<64> : tensor<64x256x1x1xi8>
  %y = qnn.conv2d %x zero_point %z, %w zero_point %zw
    : (tensor<1x256x8x8xui8>, tensor<ui8>, tensor<64x256x1x1xi8>, tensor<i8>) -> tensor<1x64x8x8xi32>
  return %y : tensor<1x64x8x8xi32>
}

// -----

// Every pair would saturate, and so many outliers cost more than the instruction saves.
// CHECK: implementation = "dot-product", instruction = "vpmaddwd"
func.func @main(%x: tensor<1x256x8x8xui8>) -> tensor<1x64x8x8xi32> {
  %z = arith.constant dense<0> : tensor<ui8>
  %zw = arith.constant dense<0> : tensor<i8>
  %w = arith.constant dense<127> : tensor<64x256x1x1xi8>
  %y = qnn.conv2d %x zero_point %z, %w zero_point %zw
    : (tensor<1x256x8x8xui8>, tensor<ui8>, tensor<64x256x1x1xi8>, tensor<i8>) -> tensor<1x64x8x8xi32>
  return %y : tensor<1x64x8x8xi32>
}
