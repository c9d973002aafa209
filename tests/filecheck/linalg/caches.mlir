// RUN: qopt %s -p fuse-attention | filecheck %s --check-prefix FUSED
// RUN: qopt %s --target x86-avx2 --stop-after linalg | filecheck %s
// RUN: qopt %s --target cuda-sm80 --stop-after linalg | filecheck %s

// FUSED:      %[[CACHE:.*]] = nn.append %past, %new
// FUSED-NOT:  nn.transpose
// FUSED:      nn.attention %new, %[[CACHE]], %[[CACHE]] {{.*}} scale 2.5{{0*}}e-01
// FUSED-NOT:  nn.softmax

// The signature stays. Inside, the past and the present each have a pitch, s3 and s4.
// CHECK:      qnnc.signature = (tensor<1x2x?x8xf32, ["past"]>,
// CHECK-SAME: qnnc.decided = {{\[}}["qnnc.capacity", ""], ["qnnc.pitch_0", ""], ["qnnc.pitch_1", ""]]
// CHECK-SAME: qnnc.tied = array<i64: 0, 1>

// The past is copied only if it lies elsewhere.
// CHECK-LABEL: func.func private @append_
// CHECK:       memref.extract_aligned_pointer_as_index
// CHECK:       scf.if

// CHECK-LABEL: @main(
// CHECK-SAME:  %past: tensor<1x2x?x8xf32, ["s3_or_0"]>
// CHECK:       arith.maxui
// CHECK:       cf.assert {{.*}} "3: the caches cannot grow in place"
// CHECK:       func.call @append_{{.*}} -> tensor<?xf32, ["16 * s4_or_0"]>
// CHECK:       func.call @attention_{{.*}} tensor<?xf32, ["16 * s4_or_0"]>, tensor<?xf32, ["16 * s4_or_0"]>,

!past = tensor<1x2x?x8xf32, ["past"]>
!new = tensor<1x2x?x8xf32, ["new"]>
!present = tensor<1x2x?x8xf32, ["new + past"]>
!keys = tensor<1x2x8x?xf32, ["new + past"]>
!scores = tensor<1x2x?x?xf32, ["new", "new + past"]>
func.func @main(%past: !past, %new: !new) -> (!new, !present) {
  %four = arith.constant dense<4.0> : tensor<f32>
  %cache = nn.concatenate(%past, %new) axis 2 : (!past, !new) -> !present
  %keys = nn.transpose %cache by [0, 1, 3, 2] : (!present) -> !keys
  %products = nn.batch_matmul %new, %keys : (!new, !keys) -> !scores
  %scores = nn.divide %products, %four : (!scores, tensor<f32>) -> !scores
  %shares = nn.softmax %scores over 3 : (!scores) -> !scores
  %y = nn.batch_matmul %shares, %cache : (!scores, !present) -> !new
  return %y, %cache : !new, !present
}
