// RUN: qopt %s --split-input-file -p convert-qnn-to-linalg | filecheck %s

// The weights bound the sums, so both roundings are one addition to the product's upper word.
// CHECK-LABEL: qnnc.inputs = ["bounded"]
// CHECK: arith.shli
// CHECK: arith.muli %{{.*}} : i64
// CHECK-NEXT: arith.constant 32 : i64
// CHECK-NEXT: arith.shrsi %{{.*}} : i64
// CHECK-NEXT: arith.trunci %{{.*}} : i64 to i32
// CHECK-NOT: i64
// CHECK: arith.select
// CHECK-NEXT: arith.addi %{{.*}} : i32
// CHECK-NEXT: arith.shrsi %{{.*}} : i32
// CHECK-NOT: arith.addi
// CHECK: arith.trunci %{{.*}} : i32 to i8
func.func @main(%bounded: tensor<4x2xi8>) -> tensor<4x2xi8> {
  %w = arith.constant dense<[[1, 2], [3, 4]]> : tensor<2x2xi8>
  %zero = arith.constant dense<0> : tensor<i8>
  %m = arith.constant dense<[1518500250, 1200000000]> : tensor<2xi32>
  %s = arith.constant dense<[33, 35]> : tensor<2xi32>
  %z = arith.constant dense<5> : tensor<i8>
  %sums = qnn.dense %bounded zero_point %zero, %w zero_point %zero
    : (tensor<4x2xi8>, tensor<i8>, tensor<2x2xi8>, tensor<i8>) -> tensor<4x2xi32>
  %y = qnn.rescale %sums by(%m, %s) to %z rounding "twice"
    : (tensor<4x2xi32>, tensor<2xi32>, tensor<2xi32>, tensor<i8>) -> tensor<4x2xi8>
  return %y : tensor<4x2xi8>
}

// -----

// Where all negative results saturate, their ties do not matter.
// CHECK-LABEL: qnnc.inputs = ["rectified"]
// CHECK-NOT: arith.select
// CHECK: return
func.func @main(%rectified: tensor<8xi16>) -> tensor<8xi8> {
  %m = arith.constant dense<1518500250> : tensor<i32>
  %s = arith.constant dense<38> : tensor<i32>
  %z = arith.constant dense<-128> : tensor<i8>
  %y = qnn.rescale %rectified by(%m, %s) to %z rounding "twice"
    : (tensor<8xi16>, tensor<i32>, tensor<i32>, tensor<i8>) -> tensor<8xi8>
  return %y : tensor<8xi8>
}

// -----

// Nothing bounds this input, so it is rounded twice in 64 bits.
// CHECK-LABEL: qnnc.inputs = ["unbounded"]
// CHECK: arith.muli %{{.*}} : i64
// CHECK-NEXT: arith.constant 1073741824 : i64
// CHECK: arith.constant 31 : i64
// CHECK: arith.trunci %{{.*}} : i64 to i8
func.func @main(%unbounded: tensor<8xi32>) -> tensor<8xi8> {
  %m = arith.constant dense<1518500250> : tensor<i32>
  %s = arith.constant dense<38> : tensor<i32>
  %z = arith.constant dense<0> : tensor<i8>
  %y = qnn.rescale %unbounded by(%m, %s) to %z rounding "twice"
    : (tensor<8xi32>, tensor<i32>, tensor<i32>, tensor<i8>) -> tensor<8xi8>
  return %y : tensor<8xi8>
}

// -----

// One rounding needs no 64 bits where the whole product fits 32.
// CHECK-LABEL: qnnc.inputs = ["narrow"]
// CHECK-NOT: i64
// CHECK: arith.muli %{{.*}} : i32
// CHECK-NEXT: arith.addi %{{.*}} : i32
// CHECK-NEXT: arith.shrsi %{{.*}} : i32
// CHECK-NOT: i64
// CHECK: return
func.func @main(%narrow: tensor<8xi8>) -> tensor<8xi8> {
  %m = arith.constant dense<3000001> : tensor<i32>
  %s = arith.constant dense<22> : tensor<i32>
  %z = arith.constant dense<0> : tensor<i8>
  %y = qnn.rescale %narrow by(%m, %s) to %z rounding "upward"
    : (tensor<8xi8>, tensor<i32>, tensor<i32>, tensor<i8>) -> tensor<8xi8>
  return %y : tensor<8xi8>
}
