// RUN: %diagnose

func.func @f(%sums: vector<8xi32>, %pair: vector<2xi16>) {
  // expected-error@+1 {{rhs must have 8 lanes x depth 2 = 16 elements, not 2}}
  %y = kernel.dot "vpmaddwd" %sums, %pair, %pair : (vector<8xi32>, vector<2xi16>, vector<2xi16>) -> vector<8xi32>
  return
}

// -----

func.func @f(%sums: vector<1xi32>, %pair: vector<2xi16>) {
  // expected-error@+1 {{the result must be a vector<1xi32>, not a vector<1xi64>}}
  %y = kernel.dot "vpmaddwd" %sums, %pair, %pair : (vector<1xi32>, vector<2xi16>, vector<2xi16>) -> vector<1xi64>
  return
}

// -----

func.func @f(%x: vector<8xi32>) {
  // expected-error@+1 {{kind must be one of}}
  %y = kernel.cast "melt" %x : vector<8xi32> to vector<8xf32>
  return
}

// -----

func.func @f(%x: vector<8xi32>) {
  // expected-error@+1 {{all vectors must be equally long, not [(8,), (4,)]}}
  %y = kernel.cast "sitofp" %x : vector<8xi32> to vector<4xf32>
  return
}

// -----

func.func @f(%x: vector<8xf32>) {
  // expected-error@+1 {{predicate must be one of}}
  %y = kernel.compare "near" %x, %x : vector<8xf32> to vector<8xi1>
  return
}

// -----

func.func @f(%i: index) {
  // expected-error@+1 {{the body must hold a linalg.generic}}
  kernel.block rows [0] %i to %i columns [1] %i to %i size [1, 8] lanes 8 {
    %0 = arith.constant 0 : i32
  }
  return
}

// -----

func.func @f(%x: memref<8xi32>, %i: index) {
  // expected-error@+1 {{must be different loops below 1, not [0, 0]}}
  kernel.block rows [0] %i to %i columns [0] %i to %i size [1, 8] lanes 8 {
    linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
        ins(%x : memref<8xi32>) outs(%x : memref<8xi32>) {
    ^bb0(%a: i32, %b: i32):
      linalg.yield %a : i32
    }
  }
  return
}

// -----

func.func @f(%x: memref<8xi32>, %i: index) {
  // expected-error@+1 {{size, lanes, patch and run must be at least 1}}
  kernel.block rows [] %i to %i columns [0] %i to %i size [1, 8] lanes 0 {
    linalg.generic {indexing_maps = [affine_map<(i) -> (i)>, affine_map<(i) -> (i)>], iterator_types = ["parallel"]}
        ins(%x : memref<8xi32>) outs(%x : memref<8xi32>) {
    ^bb0(%a: i32, %b: i32):
      linalg.yield %a : i32
    }
  }
  return
}

// -----

func.func @f(%x: memref<64xi8>, %sums: memref<8xi32>, %i: index) {
  // expected-error@+1 {{there must be loops, each with a stride in the lhs and one in the rhs}}
  kernel.contract "vpdpbusd" %x[%i], %x[%i] over [%i, %i] by [%i], [%i] into %sums[%i] columns 8 stride 8
    : memref<64xi8>, memref<64xi8>, memref<8xi32>
  return
}

// -----

func.func @f(%x: memref<64xi8>, %i: index) {
  // expected-error@+1 {{the sums must be i32, i64 or f32, not i8}}
  kernel.contract "vpdpbusd" %x[%i], %x[%i] over [%i] by [%i], [%i] into %x[%i] columns 8 stride 8
    : memref<64xi8>, memref<64xi8>, memref<64xi8>
  return
}

// -----

func.func @f(%x: memref<64xi8>, %sums: memref<8xi32>, %i: index) {
  // expected-error@+1 {{columns must be from 1 to the stride}}
  kernel.contract "vpdpbusd" %x[%i], %x[%i] over [%i] by [%i], [%i] into %sums[%i] columns 8 stride 4
    : memref<64xi8>, memref<64xi8>, memref<8xi32>
  return
}

// -----

func.func @f(%words: memref<8xi32>) {
  // expected-error@+1 {{it must follow the linalg.generic that writes its sums}}
  kernel.add_outliers "by-vector" %words, %words into %words : memref<8xi32>, memref<8xi32>, memref<8xi32>
  return
}

// -----

func.func @f(%words: memref<8xi32>) {
  // expected-error@+1 {{it must follow the linalg.generic that writes its sums}}
  kernel.remove_excess %words, %words from %words : memref<8xi32>, memref<8xi32>, memref<8xi32>
  return
}

// -----

func.func @packed_too_far(%x: vector<8xi32>) {
  // expected-error@+1 {{the result must be vector<16xi16>, not vector<16xi8>}}
  %y = kernel.pack "vpackssdw" %x, %x : vector<8xi32> to vector<16xi8>
  return
}
