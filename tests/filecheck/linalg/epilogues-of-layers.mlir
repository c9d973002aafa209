// RUN: %plain | qopt -p assign-layouts,pack-operands,fuse-epilogues | filecheck %s

// One nest takes the zero point off, requantizes, and widens for the next convolution.
// CHECK:      node = "first", implementation = "dot-product"
// CHECK:      linalg.generic
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.subi
// CHECK-NOT:  linalg.yield
// CHECK:      arith.trunci {{.*}} : i32 to i8
// CHECK-NEXT: arith.extui {{.*}} : i8 to i16
// CHECK-NEXT: linalg.yield

// The last one goes on to the residual add, and keeps the rounding to 8 bits in between.
// CHECK:      node = "third", implementation = "dot-product"
// CHECK:      linalg.generic {{.*}} %x,
// CHECK-NOT:  linalg.yield
// CHECK:      %[[SHIFTED:.*]] = arith.addf
// CHECK-NEXT: arith.constant {{.*}} : f32
// CHECK-NEXT: arith.subf %[[SHIFTED]]
// CHECK-NOT:  linalg.yield
// CHECK:      arith.trunci
// CHECK-NEXT: linalg.yield
// CHECK-NEXT: } -> tensor<1x16x12x12xi8>
// CHECK-NEXT: return
