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
