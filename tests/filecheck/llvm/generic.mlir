// RUN: qopt %layers --target generic -t llvm | filecheck %s
// RUN: qopt %layers --target generic -t llvm | filecheck %s --check-prefix=PORTABLE

// PORTABLE-NOT: @llvm.{{x86|aarch64}}

// The dot product is plain IR, which any back end can compile.
// CHECK-LABEL: define internal void @dot_1(
// CHECK:       %[[PRODUCTS:.*]] = mul <8 x i32>
// CHECK-NEXT:  shufflevector <8 x i32> %[[PRODUCTS]], {{.*}} <i32 0, i32 2, i32 4, i32 6>
// CHECK-NEXT:  shufflevector <8 x i32> %[[PRODUCTS]], {{.*}} <i32 1, i32 3, i32 5, i32 7>
// CHECK-NEXT:  add <4 x i32>
