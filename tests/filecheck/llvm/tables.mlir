// RUN: qopt %s -p expand-composite-ops | filecheck %s
// RUN: qopt %s --target x86-avx2 -t asm | filecheck %s --check-prefix=X86
// RUN: qopt %s --target arm-neon -t asm | filecheck %s --check-prefix=ARM

// SiLU is one table.
// CHECK-NOT:  qnn.
// CHECK:      %[[Y:.*]] = nn.gather {{.*}}[%x]
// CHECK-NEXT: return %[[Y]]

// X86-NOT:      vpinsrb
// X86-COUNT-16: vpshufb {{.*}}ymm
// ARM-COUNT-4:  tbl
func.func @main(%x: tensor<256xui8>) -> tensor<256xui8> {
  %s = arith.constant dense<0.05> : tensor<f32>
  %z = arith.constant dense<128> : tensor<ui8>
  %gate = qnn.sigmoid %x from(%s, %z) to(%s, %z)
    : (tensor<256xui8>, tensor<f32>, tensor<ui8>, tensor<f32>, tensor<ui8>) -> tensor<256xui8>
  %y = qnn.mul %x from(%s, %z), %gate from(%s, %z) to(%s, %z)
    : (tensor<256xui8>, tensor<f32>, tensor<ui8>, tensor<256xui8>, tensor<f32>, tensor<ui8>,
       tensor<f32>, tensor<ui8>) -> tensor<256xui8>
  return %y : tensor<256xui8>
}
