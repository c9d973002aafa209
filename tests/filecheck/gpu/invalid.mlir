// RUN: %diagnose

func.func @main(%w: i32) {
  // expected-error {{1 sums must give as many results, not 2}}
  %0, %1 = kernel.dot_words "dp4a.s8.s8" [%w], [%w], [%w] : i32, i32
  return
}

// -----

func.func @main(%shared: memref<64xi32, 3>, %i: index) {
  // expected-error {{it loads 4 matrices, not 1}}
  %0 = kernel.load_matrices %shared[%i] : memref<64xi32, 3> -> i32
  return
}

// -----

func.func @main(%x: memref<64xi8>, %shared: memref<64xi32, 3>, %i: index) {
  // expected-error {{it copies 4, 8 or 16 bytes, not 12}}
  kernel.copy_async %i of 12 from %x[%i] to %shared[%i] : memref<64xi8>, memref<64xi32, 3>
  return
}

// -----

func.func @main() {
  // expected-error {{ordering must be acquire or release}}
  kernel.fence "relaxed"
  return
}
