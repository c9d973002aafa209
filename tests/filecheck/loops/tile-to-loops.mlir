// RUN: %plain --stop-after linalg | qopt -p bufferize-to-arena,tile-to-loops | filecheck %s
// RUN: qopt %s --target x86-avx2 --stop-after loops | filecheck %s --check-prefix=PLAIN

// Six rows by two vectors of sums are carried through the reduction.
// CHECK-LABEL:    func.func private @dot_1({{.*}}, %task: index)
// CHECK:          %[[STRIP:.*]] = memref.alloca() {{.*}} : memref<96xi32>
// CHECK:          scf.for {{.*}} iter_args
// CHECK:          scf.for {{.*}} iter_args
// CHECK:          vector.load {{.*}} vector<16xi16>
// CHECK-COUNT-12: kernel.dot "vpmaddwd" {{.*}} : (vector<8xi32>, vector<2xi16>, vector<16xi16>)
// CHECK-NEXT:     scf.yield
// The epilogue is a vector loop over the strip.
// CHECK:          vector.load %[[STRIP]]{{.*}} vector<16xi32>
// CHECK:          kernel.cast "sitofp" {{.*}} to vector<16xf32>
// CHECK:          vector.store {{.*}} vector<16xi16>

// CHECK-LABEL:    func.func @main(
// CHECK:          kernel.launch @dot_1[%{{.*}}] ({{.*}}) {node = "first"}

// Plain loops merge the axes into one, and finish with a shorter vector.
func.func @main(%x: tensor<3x7xf32>) -> tensor<3x7xf32> {
  %y = nn.mul %x, %x : (tensor<3x7xf32>, tensor<3x7xf32>) -> tensor<3x7xf32>
  return %y : tensor<3x7xf32>
}

// PLAIN: arith.mulf {{.*}} : vector<16xf32>
// PLAIN: vector.store {{.*}} vector<5xf32>
