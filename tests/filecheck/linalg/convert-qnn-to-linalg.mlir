// RUN: qopt %s --split-input-file -p convert-qnn-to-linalg | filecheck %s

func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xui8> {
  %s = arith.constant dense<[1.0, 2.0, 4.0]> : tensor<3xf32>
  %z = arith.constant dense<[5]> : tensor<1xui8>
  %y = qnn.quantize %x to(%s, %z) axis 1 : (tensor<2x3xf32>, tensor<3xf32>, tensor<1xui8>) -> tensor<2x3xui8>
  return %y : tensor<2x3xui8>
}

// The signature keeps the signedness that the types lose.
// CHECK:      qnnc.signature = (tensor<2x3xf32>) -> tensor<2x3xui8>, qnnc.stage = "linalg"
// CHECK:      func.func @main(%x: tensor<2x3xf32>) -> tensor<2x3xi8>
// The zero point, less the bits of 1.5 x 2^23, is data.
// CHECK:      arith.constant dense<-1262485499> : tensor<i32>
// CHECK:      linalg.generic {{.*}} affine_map<(d0, d1) -> (d1)>
// CHECK:      %[[STEPS:.*]] = arith.divf
// CHECK-NEXT: arith.cmpf oeq, %[[STEPS]], %[[STEPS]]
// CHECK:      arith.cmpf ogt
// CHECK:      arith.constant 0x4B400000 : f32
// CHECK-NEXT: arith.addf
// CHECK-NEXT: arith.bitcast
// CHECK-NEXT: arith.addi
// CHECK:      arith.maxsi
// CHECK:      arith.constant 255 : i32
// CHECK-NEXT: arith.minsi
// CHECK-NEXT: arith.trunci {{.*}} : i32 to i8

// -----

func.func @main(%x: tensor<4xui8>, %s: tensor<f32>, %z: tensor<ui8>) -> tensor<4xf32> {
  %y = qnn.dequantize %x from(%s, %z) : (tensor<4xui8>, tensor<f32>, tensor<ui8>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}

// CHECK-LABEL: -----
// CHECK:       arith.extui {{.*}} : i8 to i32
// CHECK-NEXT:  arith.extui {{.*}} : i8 to i32
// CHECK-NEXT:  arith.subi
// CHECK-NEXT:  arith.sitofp
// CHECK-NEXT:  arith.mulf

// -----

// Any i32 may come in, so the bias is added in 64 bits. The multiplier is folded, and so no NaN.
func.func @main(%x: tensor<4xi32>) -> tensor<4xi8> {
  %s = arith.constant dense<1.0> : tensor<f32>
  %t = arith.constant dense<8.0> : tensor<f32>
  %z = arith.constant dense<0> : tensor<i32>
  %u = arith.constant dense<0> : tensor<i8>
  %b = arith.constant dense<7> : tensor<i32>
  %y = qnn.requantize %x from(%s, %z) to(%t, %u) bias %b
    : (tensor<4xi32>, tensor<f32>, tensor<i32>, tensor<f32>, tensor<i8>, tensor<i32>) -> tensor<4xi8>
  return %y : tensor<4xi8>
}

// CHECK-LABEL: -----
// CHECK:       arith.constant dense<1.250000e-01> : tensor<f32>
// CHECK:       arith.addi {{.*}} : i64
// CHECK-NEXT:  arith.sitofp {{.*}} : i64 to f32
// CHECK-NEXT:  arith.mulf
// CHECK-NEXT:  arith.constant 0xCA800000 : f32
// CHECK-NEXT:  arith.cmpf ogt

// -----

func.func @main(%a: tensor<2x4xi8>, %b: tensor<4xi8>) -> tensor<2x4xi8> {
  %s = arith.constant dense<1.0> : tensor<f32>
  %z = arith.constant dense<0> : tensor<i8>
  %y = qnn.add %a from(%s, %z), %b from(%s, %z) to(%s, %z)
    : (tensor<2x4xi8>, tensor<f32>, tensor<i8>, tensor<4xi8>, tensor<f32>, tensor<i8>, tensor<f32>, tensor<i8>) -> tensor<2x4xi8>
  return %y : tensor<2x4xi8>
}

// CHECK-LABEL: -----
// CHECK:       %[[A:.*]] = arith.mulf
// CHECK:       %[[B:.*]] = arith.mulf
// CHECK-NEXT:  arith.addf %[[A]], %[[B]]
