// RUN: qopt %s -p simplify-graph --split-input-file | filecheck %s

// The weights' rounding is dropped where the result is rounded too.
// CHECK-LABEL: func.func
// CHECK:       qnn.packed_dense
func.func @main(%x: tensor<5x16xf32>) -> tensor<5x2xf16> {
  %w = arith.constant dense<7> : tensor<2x16xi8>
  %s = arith.constant dense<0.5> : tensor<2x1xf32>
  %z = arith.constant dense<-3> : tensor<i8>
  %real = qnn.dequantize_blocks %w from(%s, %z) axis 1 block_size 16
    : (tensor<2x16xi8>, tensor<2x1xf32>, tensor<i8>) -> tensor<2x16xf32>
  %half = nn.cast %real : (tensor<2x16xf32>) -> tensor<2x16xf16>
  %rounded = nn.cast %half : (tensor<2x16xf16>) -> tensor<2x16xf32>
  %y = nn.dense %x, %rounded : (tensor<5x16xf32>, tensor<2x16xf32>) -> tensor<5x2xf32>
  %result = nn.cast %y : (tensor<5x2xf32>) -> tensor<5x2xf16>
  return %result : tensor<5x2xf16>
}

// -----

// Here the result would show it.
// CHECK-LABEL: func.func
// CHECK:       nn.dense
func.func @main(%x: tensor<5x16xf32>) -> tensor<5x2xf32> {
  %w = arith.constant dense<7> : tensor<2x16xi8>
  %s = arith.constant dense<0.5> : tensor<2x1xf32>
  %z = arith.constant dense<-3> : tensor<i8>
  %real = qnn.dequantize_blocks %w from(%s, %z) axis 1 block_size 16
    : (tensor<2x16xi8>, tensor<2x1xf32>, tensor<i8>) -> tensor<2x16xf32>
  %half = nn.cast %real : (tensor<2x16xf32>) -> tensor<2x16xf16>
  %rounded = nn.cast %half : (tensor<2x16xf16>) -> tensor<2x16xf32>
  %y = nn.dense %x, %rounded : (tensor<5x16xf32>, tensor<2x16xf32>) -> tensor<5x2xf32>
  return %y : tensor<5x2xf32>
}

// -----

// Here it makes the weights infinite.
// CHECK-LABEL: func.func
// CHECK:       nn.dense {{.*}} could overflow float16
func.func @main(%x: tensor<5x16xf32>) -> tensor<5x2xf16> {
  %w = arith.constant dense<7> : tensor<2x16xi8>
  %s = arith.constant dense<8192.0> : tensor<2x1xf32>
  %z = arith.constant dense<-3> : tensor<i8>
  %real = qnn.dequantize_blocks %w from(%s, %z) axis 1 block_size 16
    : (tensor<2x16xi8>, tensor<2x1xf32>, tensor<i8>) -> tensor<2x16xf32>
  %half = nn.cast %real : (tensor<2x16xf32>) -> tensor<2x16xf16>
  %rounded = nn.cast %half : (tensor<2x16xf16>) -> tensor<2x16xf32>
  %y = nn.dense %x, %rounded : (tensor<5x16xf32>, tensor<2x16xf32>) -> tensor<5x2xf32>
  %result = nn.cast %y : (tensor<5x2xf32>) -> tensor<5x2xf16>
  return %result : tensor<5x2xf16>
}
