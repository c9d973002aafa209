// RUN: qopt %s --split-input-file --target x86-avx2 --stop-after linalg --elide-constants 4 | filecheck %s
// RUN: qopt %s --split-input-file --target x86-avx2 --stop-after loops --elide-constants 4 | filecheck %s --check-prefix=LOOPS

// No two of these weights fit a 16-bit sum for every input, but many do for most. 49 rows are ten
// tiles of five.
// CHECK: implementation = "measured-sums", instruction = "vpmaddubsw", tile = array<i64: 5, 16>, joined = 8
// A run's loop has two steps of ten products, and only after it are they widened.
// LOOPS:          kernel.prefetch
// LOOPS-COUNT-20: kernel.dot "vpmaddubsw"
// LOOPS-NOT:      kernel.dot
// LOOPS:          scf.yield
// LOOPS-COUNT-10: kernel.dot "vpmaddwd"
// The high digits take a word at a time.
// LOOPS-COUNT-10: kernel.dot "vpmaddubsw"
// LOOPS-NOT:      kernel.dot
// LOOPS:          scf.yield
// LOOPS-COUNT-10: kernel.dot "vpmaddwd"
func.func @main(%x: tensor<1x256x7x7xui8>) -> tensor<1x256x7x7xi32> {
  %z = arith.constant dense<0> : tensor<ui8>
  %zw = arith.constant dense<0> : tensor<i8>
  %w = arith.constant dense<127> : tensor<256x256x1x1xi8>
  %y = qnn.conv2d %x zero_point %z, %w zero_point %zw
    : (tensor<1x256x7x7xui8>, tensor<ui8>, tensor<256x256x1x1xi8>, tensor<i8>) -> tensor<1x256x7x7xi32>
  return %y : tensor<1x256x7x7xi32>
}

// -----

// A single row would leave most of a tile idle.
// CHECK: implementation = "dot-product"
func.func @main(%x: tensor<1x256x1x1xui8>) -> tensor<1x256x1x1xi32> {
  %z = arith.constant dense<0> : tensor<ui8>
  %zw = arith.constant dense<0> : tensor<i8>
  %w = arith.constant dense<127> : tensor<256x256x1x1xi8>
  %y = qnn.conv2d %x zero_point %z, %w zero_point %zw
    : (tensor<1x256x1x1xui8>, tensor<ui8>, tensor<256x256x1x1xi8>, tensor<i8>) -> tensor<1x256x1x1xi32>
  return %y : tensor<1x256x1x1xi32>
}
