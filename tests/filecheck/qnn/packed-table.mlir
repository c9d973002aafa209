// RUN: qopt %s -p simplify-graph | filecheck %s

// The rows of 20 weights are packed as two whole blocks. Those that need a byte each stay so.
// CHECK:      qnn.packed_gather %ids {{.*}} bits 4 : {{.*}}tensor<3x2x8xui8>{{.*}} -> tensor<5x32xf32>
// CHECK-NEXT: nn.slice {{.*}} -> tensor<5x20xf32>
// CHECK-NOT:  packed_gather
// CHECK:      qnn.dequantize_blocks
func.func @main(%ids: tensor<5xi64>) -> (tensor<5x20xf32>, tensor<5x20xf32>) {
  %w = arith.constant dense<7> : tensor<3x20xi8>
  %s = arith.constant dense<0.5> : tensor<3x2xf32>
  %near = arith.constant dense<-8> : tensor<i8>
  %far = arith.constant dense<-9> : tensor<i8>
  %a = qnn.dequantize_blocks %w from(%s, %near) axis 1 block_size 16
    : (tensor<3x20xi8>, tensor<3x2xf32>, tensor<i8>) -> tensor<3x20xf32>
  %x = nn.gather %a[%ids] axis 0 : (tensor<3x20xf32>, tensor<5xi64>) -> tensor<5x20xf32>
  %b = qnn.dequantize_blocks %w from(%s, %far) axis 1 block_size 16
    : (tensor<3x20xi8>, tensor<3x2xf32>, tensor<i8>) -> tensor<3x20xf32>
  %y = nn.gather %b[%ids] axis 0 : (tensor<3x20xf32>, tensor<5xi64>) -> tensor<5x20xf32>
  return %x, %y : tensor<5x20xf32>, tensor<5x20xf32>
}
