// RUN: qopt %s --split-input-file --target x86-avx2 --stop-after loops | filecheck %s

// Three planes are interleaved in registers, and stored as one vector.
func.func @main(%x: tensor<3x64xf32>) -> tensor<64x3xf32> {
  %0 = nn.transpose %x by [1, 0] : (tensor<3x64xf32>) -> tensor<64x3xf32>
  return %0 : tensor<64x3xf32>
}

// CHECK-LABEL:   func.func private @map_0
// CHECK-COUNT-3: vector.load {{.*}} vector<16xf32>
// CHECK:         vector.shuffle {{.*}} [0, 16, 32, 1, 17, 33,
// CHECK-NEXT:    vector.store {{.*}} vector<48xf32>

// -----

// The rows of a table are loaded by the vector.
func.func @main(%table: tensor<10x32xf32>, %rows: tensor<5xi32>) -> tensor<5x32xf32> {
  %0 = nn.gather %table[%rows] axis 0 : (tensor<10x32xf32>, tensor<5xi32>) -> tensor<5x32xf32>
  return %0 : tensor<5x32xf32>
}

// CHECK-LABEL: func.func private @map_0
// CHECK:       scf.if {{.*}} -> (vector<16xf32>)
// CHECK:       } else {
// CHECK:       vector.load {{.*}} : memref<320xf32>, vector<16xf32>
