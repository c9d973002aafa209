// RUN: %roundtrip

func.func @ops(%sums: vector<8xi32>, %pair: vector<2xi16>, %weights: vector<16xi16>,
               %real: vector<8xf32>, %lane: i32, %tasks: index, %buffer: memref<64xi8>,
               %bytes: vector<16xi8>) {
  // CHECK: %dot = kernel.dot "vpmaddwd" %sums, %pair, %weights : (vector<8xi32>, vector<2xi16>, vector<16xi16>) -> vector<8xi32>
  %dot = kernel.dot "vpmaddwd" %sums, %pair, %weights : (vector<8xi32>, vector<2xi16>, vector<16xi16>) -> vector<8xi32>
  // CHECK: %cast = kernel.cast "sitofp" %dot : vector<8xi32> to vector<8xf32>
  %cast = kernel.cast "sitofp" %dot : vector<8xi32> to vector<8xf32>
  // CHECK: %mask = kernel.compare "ogt" %cast, %real : vector<8xf32> to vector<8xi1>
  %mask = kernel.compare "ogt" %cast, %real : vector<8xf32> to vector<8xi1>
  // CHECK: %larger = kernel.select %mask, %cast, %real : vector<8xi1>, vector<8xf32>
  %larger = kernel.select %mask, %cast, %real : vector<8xi1>, vector<8xf32>
  // CHECK: %one = kernel.extractelement %larger[%lane] : (vector<8xf32>, i32) -> f32
  %one = kernel.extractelement %larger[%lane] : (vector<8xf32>, i32) -> f32
  // CHECK: %found = kernel.shuffle_bytes "vpshufb/16" %bytes[%bytes] : vector<16xi8>, vector<16xi8>
  %found = kernel.shuffle_bytes "vpshufb/16" %bytes[%bytes] : vector<16xi8>, vector<16xi8>
  // CHECK: %halves = kernel.pack "vpackssdw" %dot, %dot : vector<8xi32> to vector<16xi16>
  %halves = kernel.pack "vpackssdw" %dot, %dot : vector<8xi32> to vector<16xi16>
  // CHECK: kernel.prefetch %buffer[%tasks] : memref<64xi8>
  kernel.prefetch %buffer[%tasks] : memref<64xi8>
  // CHECK: kernel.launch @layer[%tasks] (%buffer) : memref<64xi8>
  kernel.launch @layer[%tasks] (%buffer) : memref<64xi8>
  return
}
