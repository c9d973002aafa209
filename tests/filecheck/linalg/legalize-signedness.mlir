// RUN: qopt %s -p 'legalize-signedness{target=arm-dotprod}' | filecheck %s --check-prefix=SIGNED
// RUN: qopt %s -p 'legalize-signedness{target=x86-avxvnni}' | filecheck %s --check-prefix=MIXED
// RUN: qopt %s -p 'legalize-signedness{target=generic}' | filecheck %s --check-prefix=NEITHER

// SIGNED:      %[[CAST:.*]] = nn.cast %x
// SIGNED:      nn.add %[[CAST]]
// SIGNED:      dense<-125> : tensor<i8>
// SIGNED:      dense<72> : tensor<8x4xi8>
// SIGNED:      qnn.dense {{.*}} : (tensor<2x4xi8>, tensor<i8>, tensor<8x4xi8>, tensor<i8>)

// MIXED:       dense<72> : tensor<8x4xi8>
// MIXED:       qnn.dense %x {{.*}} : (tensor<2x4xui8>, tensor<ui8>, tensor<8x4xi8>, tensor<i8>)

// NEITHER:     qnn.dense %x zero_point %z, %w zero_point %z
func.func @main(%x: tensor<2x4xui8>) -> tensor<2x8xi32> {
  %z = arith.constant dense<3> : tensor<ui8>
  %w = arith.constant dense<200> : tensor<8x4xui8>
  %y = qnn.dense %x zero_point %z, %w zero_point %z
    : (tensor<2x4xui8>, tensor<ui8>, tensor<8x4xui8>, tensor<ui8>) -> tensor<2x8xi32>
  return %y : tensor<2x8xi32>
}
