// RUN: qopt %s -p 'convert-qnn-to-linalg,select-implementations{target=x86-avx2}' | filecheck %s
// RUN: qopt %s -p 'convert-qnn-to-linalg,select-implementations{target=generic}' | filecheck %s --check-prefix=GENERIC
// RUN: qopt %s -p 'convert-qnn-to-linalg,select-implementations{exclude=dot-product}' | filecheck %s --check-prefix=PLAIN

// CHECK: qnnc.target = "x86-avx2"
// PLAIN-NOT: dot-product
func.func @main(%x: tensor<1x32x6x10xi8>, %w: tensor<32x32x1x1xi8>, %d: tensor<32x1x3x3xi8>, %v: tensor<10xi8>, %u: tensor<64x10xi8>, %f: tensor<64x10xf32>)
    -> (tensor<1x32x6x10xi32>, tensor<1x32x4x8xi32>, tensor<64xi32>, tensor<64x64xf32>) {
  %z = arith.constant dense<0> : tensor<i8>
  // CHECK: node = "pointwise", implementation = "dot-product", instruction = "vpmaddwd", tile = array<i64: 6, 16>
  // GENERIC: node = "pointwise", implementation = "dot-product", instruction = "multiply-add", tile = array<i64: 6, 8>
  // PLAIN: node = "pointwise", implementation = "loops"
  %0 = qnn.conv2d %x zero_point %z, %w zero_point %z {node = "pointwise"}
    : (tensor<1x32x6x10xi8>, tensor<i8>, tensor<32x32x1x1xi8>, tensor<i8>) -> tensor<1x32x6x10xi32>
  // No two channels share their inputs, so there is nothing to broadcast.
  // CHECK: node = "depthwise", implementation = "depthwise", instruction = "vpmaddwd"
  %1 = qnn.conv2d %x zero_point %z, %d zero_point %z groups 32 {node = "depthwise"}
    : (tensor<1x32x6x10xi8>, tensor<i8>, tensor<32x1x3x3xi8>, tensor<i8>) -> tensor<1x32x4x8xi32>
  // CHECK: node = "one row", implementation = "dot-product", instruction = "vpmaddwd", tile = array<i64: 1, 32>
  %2 = qnn.dense %v zero_point %z, %u zero_point %z {node = "one row"}
    : (tensor<10xi8>, tensor<i8>, tensor<64x10xi8>, tensor<i8>) -> tensor<64xi32>
  // CHECK: node = "float", implementation = "dot-product", instruction = "fma"
  %3 = nn.dense %f, %f {node = "float"} : (tensor<64x10xf32>, tensor<64x10xf32>) -> tensor<64x64xf32>
  return %0, %1, %2, %3 : tensor<1x32x6x10xi32>, tensor<1x32x4x8xi32>, tensor<64xi32>, tensor<64x64xf32>
}
