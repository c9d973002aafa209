// RUN: qopt %s --target x86-avx2 --stop-after linalg | filecheck %s --check-prefix LINALG
// RUN: qopt %s --target x86-avx2 --stop-after loops | filecheck %s --check-prefix CPU
// RUN: qopt %s --target cuda-sm80 --stop-after loops | filecheck %s --check-prefix GPU

// The scores are on the stack.
// LINALG-LABEL: func.func private @attention_
// LINALG:       scf.parallel
// LINALG:       memref.alloca
// LINALG:       memref.load {{.*}}qnnc.ahead
// LINALG-NOT:   linalg.generic
// LINALG:       math.fma

// Six queries share each key, and take half a tile.
// CPU-LABEL: func.func private @attention_
// CPU-NOT:   scf.parallel
// CPU:       kernel.prefetch
// CPU:       vector.fma {{.*}} : vector<8xf32>

// A task is a block. Its scratch memory is shared, and a barrier ends each parallel loop.
// GPU-LABEL: func.func private @attention_
// GPU:       memref.alloca() {{.*}} : memref<3072xf32, 3 : i64>
// GPU-NOT:   scf.parallel
// GPU:       "gpu.barrier"
// GPU:       vector.fma {{.*}} : vector<1xf32>
func.func @main(
  %q: tensor<1x4x3x8xf32>, %past: tensor<1x2x9x8xf32>, %new: tensor<1x2x3x8xf32>,
  %start: tensor<1xi32>, %end: tensor<1x3xi32>, %sink: tensor<4xf32>
) -> tensor<1x4x3x8xf32> {
  %zero = arith.constant dense<0> : tensor<i32>
  %cache = nn.append %past, %new at %start to [1, 2, 9, 8]
    : (tensor<1x2x9x8xf32>, tensor<1x2x3x8xf32>, tensor<1xi32>) -> tensor<1x2x9x8xf32>
  %y = nn.attention %q, %cache, %cache from %zero to %end sink %sink scale 0.5
    : (tensor<1x4x3x8xf32>, tensor<1x2x9x8xf32>, tensor<1x2x9x8xf32>, tensor<i32>, tensor<1x3xi32>, tensor<4xf32>) -> tensor<1x4x3x8xf32>
  return %y : tensor<1x4x3x8xf32>
}
