// RUN: qopt %s --target x86-avx512vnni --stop-after llvm | qopt -t asm | filecheck %s

// A block has only a part of each row of a large result, which the CPU would not fetch ahead.
// CHECK: prefetcht0
// CHECK: vpdpbusd
func.func @main(%x: tensor<4096x64xui8>) -> tensor<4096x1024xi32> {
  %z = arith.constant dense<0> : tensor<ui8>
  %zw = arith.constant dense<0> : tensor<i8>
  %w = arith.constant dense<3> : tensor<1024x64xi8>
  %y = qnn.dense %x zero_point %z, %w zero_point %zw
    : (tensor<4096x64xui8>, tensor<ui8>, tensor<1024x64xi8>, tensor<i8>) -> tensor<4096x1024xi32>
  return %y : tensor<4096x1024xi32>
}
