// RUN: qopt %s -p expand-contractions | filecheck %s

// CHECK: qnnc.stage = "loops"{{.*}} qnnc.instruction = "vpmaddwd"
builtin.module attributes {qnnc.stage = "linalg", qnnc.target = "x86-avx2", qnnc.arena_bytes = 0} {
  // Two rows by two vectors of sums are carried through the loop. The weights are widened in it.
  // CHECK-LABEL:   func.func private @plain(
  // CHECK:         scf.for {{.*}} -> (vector<8xi32>, vector<8xi32>, vector<8xi32>, vector<8xi32>)
  // CHECK-COUNT-2: kernel.cast "zext" {{.*}} to vector<16xi16>
  // CHECK-COUNT-4: kernel.dot "vpmaddwd"
  // CHECK-NEXT:    scf.yield
  // CHECK-COUNT-4: vector.store {{.*}}, %sums
  func.func private @plain(%x: memref<32xi16>, %w: memref<256xi8>, %sums: memref<32xi32>) {
    %c0 = arith.constant 0 : index
    %c2 = arith.constant 2 : index
    %c8 = arith.constant 8 : index
    %c16 = arith.constant 16 : index
    %c32 = arith.constant 32 : index
    kernel.contract "vpmaddwd" %x[%c0, %c16], %w[%c0] unsigned over [%c8] by [%c2], [%c32]
      into %sums[%c0] columns 16 stride 16 : memref<32xi16>, memref<256xi8>, memref<32xi32>
    return
  }

  // Two steps meet in 16 bits before they are widened, and the tile adds to what was there.
  // CHECK-LABEL:   func.func private @narrow(
  // CHECK:         %[[ONE:.*]] = kernel.dot "vpmaddubsw"
  // CHECK-NEXT:    %[[TWO:.*]] = kernel.dot "vpmaddubsw" %[[ONE]],
  // CHECK-NEXT:    kernel.dot "vpmaddwd" %{{.*}}, %[[TWO]],
  // CHECK:         vector.load %sums
  // CHECK-NEXT:    arith.addi
  // CHECK-NEXT:    vector.store {{.*}}, %sums
  func.func private @narrow(%x: memref<32xi8>, %w: memref<256xi8>, %sums: memref<8xi32>) {
    %c0 = arith.constant 0 : index
    %c4 = arith.constant 4 : index
    %c8 = arith.constant 8 : index
    %c32 = arith.constant 32 : index
    kernel.contract "vpmaddubsw" %x[%c0], %w[%c0] over [%c8] by [%c4], [%c32] joined 2
      into %sums[%c0] columns 8 stride 8 accumulate : memref<32xi8>, memref<256xi8>, memref<8xi32>
    return
  }

  // Past four steps, a loop of their own carries the 16-bit sums. Each turn of the outer loop reads
  // 256 weights, and fetches a quarter of that ahead.
  // CHECK-LABEL:   func.func private @long(
  // CHECK:         scf.for %[[TURN:.*]] = {{.*}} -> (vector<8xi32>)
  // CHECK:         kernel.prefetch %w[
  // CHECK:         kernel.dot "vpmaddubsw"
  // CHECK:         %[[NARROW:.*]] = scf.for {{.*}} -> (vector<16xi16>)
  // CHECK:         kernel.dot "vpmaddubsw"
  // CHECK:         kernel.dot "vpmaddwd" %{{.*}}, %[[NARROW]],
  func.func private @long(%x: memref<64xi8>, %w: memref<1024xi8>, %sums: memref<8xi32>, %next: index) {
    %c0 = arith.constant 0 : index
    %c4 = arith.constant 4 : index
    %c16 = arith.constant 16 : index
    %c32 = arith.constant 32 : index
    kernel.contract "vpmaddubsw" %x[%c0], %w[%c0] over [%c16] by [%c4], [%c32] joined 8
      into %sums[%c0] columns 8 stride 8 fetching %next in 4 : memref<64xi8>, memref<1024xi8>, memref<8xi32>
    return
  }

  func.func @main() {
    return
  }
}
