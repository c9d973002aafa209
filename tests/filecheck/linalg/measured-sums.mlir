// RUN: qopt %s --split-input-file --target x86-avx2 --stop-after linalg --elide-constants 4 | filecheck %s
// RUN: qopt %s --split-input-file --target x86-avx2 --stop-after loops --elide-constants 4 | filecheck %s --check-prefix=LOOPS

// No four of these weights fit a 16-bit sum for every input, but many do for most.
// CHECK: implementation = "measured-sums", instruction = "vpmaddubsw", tile = array<i64: 4, 16>, joined = 8
// LOOPS:          func.func private @schedule_4_rows({{.*}} attributes {qnnc.subroutine}
// LOOPS:          func.call @schedule_4_rows(
// A run's loop has two steps of eight products, and only after it are they widened.
// LOOPS:          kernel.prefetch
// LOOPS-COUNT-16: kernel.dot "vpmaddubsw"
// LOOPS-NOT:      kernel.dot
// LOOPS:          scf.yield
// LOOPS-COUNT-8:  kernel.dot "vpmaddwd"
// The high digits take a word at a time.
// LOOPS-COUNT-8:  kernel.dot "vpmaddubsw"
// LOOPS-NOT:      kernel.dot
// LOOPS:          scf.yield
// LOOPS-COUNT-8:  kernel.dot "vpmaddwd"
// The 49th row goes alone.
// LOOPS-COUNT-4:  kernel.dot "vpmaddubsw"
// LOOPS-NOT:      kernel.dot
// LOOPS:          scf.yield
func.func @main(%x: tensor<1x256x7x7xui8>) -> tensor<1x256x7x7xi32> {
  %z = arith.constant dense<0> : tensor<ui8>
  %zw = arith.constant dense<0> : tensor<i8>
  %w = arith.constant dense<33> : tensor<256x256x1x1xi8>
  %y = qnn.conv2d %x zero_point %z, %w zero_point %zw
    : (tensor<1x256x7x7xui8>, tensor<ui8>, tensor<256x256x1x1xi8>, tensor<i8>) -> tensor<1x256x7x7xi32>
  return %y : tensor<1x256x7x7xi32>
}

// -----

// A single row would leave most of a tile idle.
// CHECK: implementation = "narrow-sums"
func.func @main(%x: tensor<1x256x1x1xui8>) -> tensor<1x256x1x1xi32> {
  %z = arith.constant dense<0> : tensor<ui8>
  %zw = arith.constant dense<0> : tensor<i8>
  %w = arith.constant dense<33> : tensor<256x256x1x1xi8>
  %y = qnn.conv2d %x zero_point %z, %w zero_point %zw
    : (tensor<1x256x1x1xui8>, tensor<ui8>, tensor<256x256x1x1xi8>, tensor<i8>) -> tensor<1x256x1x1xi32>
  return %y : tensor<1x256x1x1xi32>
}
